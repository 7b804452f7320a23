/* A trend line through a series that arrives in pieces, from plain C. */
#define PY_SSIZE_T_CLEAN
#include "fastreg.h"

#include <stdlib.h>

/* trend(pieces) -> (status, slope, standard error). Each piece is a buffer of (time, value) pairs of doubles. */
static PyObject *trend(PyObject *module, PyObject *pieces) {
    size_t work_size = fastreg_workspace_size(1);
    void *work = malloc(work_size);
    double *state = malloc(fastreg_accumulator_size(1) * sizeof(double)), params[2] = {0}, bse[2] = {0};
    PyObject *iterator = work && state ? PyObject_GetIter(pieces) : PyErr_NoMemory(), *piece;
    int status = iterator ? fastreg_accumulator_init(state, 1, 0) : FASTREG_INVALID;

    while (status == FASTREG_OK && (piece = PyIter_Next(iterator))) {
        Py_buffer view;
        int failed = PyObject_GetBuffer(piece, &view, PyBUF_SIMPLE);
        Py_DECREF(piece);
        if (failed) break;
        const double *pairs = view.buf;
        fastreg_data data = {.nrows = view.len / (2 * sizeof(double)), .ncols = 1,
                             .x = pairs, .row_stride = 2, .y = pairs + 1, .y_stride = 2};
        Py_BEGIN_ALLOW_THREADS
        status = fastreg_accumulator_update(state, &data, work, work_size);
        Py_END_ALLOW_THREADS
        PyBuffer_Release(&view);
    }
    fastreg_result result = {.params = params, .bse = bse};
    if (status == FASTREG_OK) status = fastreg_accumulator_solve(state, &result, work, work_size);

    Py_XDECREF(iterator);
    free(work);
    free(state);
    return PyErr_Occurred() ? NULL : Py_BuildValue("idd", status, params[1], bse[1]);
}

static PyMethodDef methods[] = {{"trend", trend, METH_O, NULL}, {NULL, NULL, 0, NULL}};
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "c_extension", .m_size = -1,
                                        .m_methods = methods};

PyMODINIT_FUNC PyInit_c_extension(void) { return fastreg_import() < 0 ? NULL : PyModule_Create(&definition); }
