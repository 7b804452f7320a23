"""One fit for each run of a design's rows."""
from libc.stdint cimport int32_t, int64_t

from fastreg.kernels.data.designs cimport Design
from fastreg.kernels.data.prefetching cimport fetch_rows
from fastreg.kernels.data.tiles cimport Columns
from fastreg.kernels.drivers.results cimport Results, Rows
from fastreg.kernels.drivers.subset_fits cimport Recipe, Settings, fit_subset
from fastreg.kernels.runtime.work cimport OK, Job, Work, close_private, interrupted, open_private, run, take

import numpy as np

# A task takes groups with about this many values in all. A group with more is given all the threads.
cdef Py_ssize_t TASK_VALUES = 6000, THREADED_VALUES = 2_000_000

cdef struct Plan:
    const Columns* design
    const Recipe* recipe
    Py_ssize_t width
    const int64_t* offsets  # group g has the rows from offsets[g] up to offsets[g + 1]
    const int64_t* tasks  # likewise, the groups of each task
    int32_t* levels  # scratch for `fit_subset`, which the groups can share because they share no row
    const Rows* out
    bint resumes  # the groups whose status is OK have been fitted already
    Work* work


cdef void fit_groups(const Plan* plan, Py_ssize_t first, Py_ssize_t last, bint large, Work* work) noexcept nogil:
    """Those of these groups that are large, or those that are not."""
    cdef Columns group = plan.design[0]
    cdef Py_ssize_t g
    for g in range(first, last):
        group.first, group.nrows = plan.offsets[g], plan.offsets[g + 1] - plan.offsets[g]
        if (group.nrows * plan.width > THREADED_VALUES) != large or (plan.resumes and plan.out.status[g] == OK):
            continue
        if g + 1 < last:
            fetch_rows(plan.design, plan.offsets[g + 1], plan.offsets[g + 2] - plan.offsets[g + 1])
        fit_subset(&group, plan.recipe, plan.levels, plan.out, g, work)
        if large and interrupted(plan.work, 0):
            return


cdef void run_task(void* context, Py_ssize_t item, Py_ssize_t worker) noexcept nogil:
    cdef const Plan* plan = <const Plan*>context
    cdef Work work
    cdef void* buffer = open_private(&work)
    fit_groups(plan, plan.tasks[item], plan.tasks[item + 1], False, &work)
    close_private(&work, buffer)


def fit(Settings settings not None, offsets, threads=None, Results begun=None):
    """Fit rows offsets[g] to offsets[g + 1] − 1 of the settings' design, for each g that is not OK in `begun`."""
    cdef Design design = settings.design
    cdef const int64_t[::1] starts = design.runs(offsets)
    cdef Py_ssize_t count = starts.shape[0] - 1, m = design.c.ncols + 1
    cdef Results results = settings.room(count) if begun is None else begun
    if results.c.count != count or results.c.k != m - 1 + design.c.intercept:
        raise ValueError("the results that were begun are those of another batch")
    cdef int64_t[::1] tasks = np.zeros(count + 1, np.int64)
    cdef Py_ssize_t g, ntasks = 0
    for g in range(1, count + 1):
        if g == count or (starts[g] - starts[tasks[ntasks]]) * m >= TASK_VALUES:
            ntasks += 1
            tasks[ntasks] = g
    cdef Job job = Job(threads, design.c.nrows, m + 1)
    cdef Plan plan = Plan(&design.c, &settings.c, m, &starts[0], &tasks[0], NULL, &results.c, begun is not None,
                          &job.work)
    with job, nogil:
        if settings.c.absorbed.data != NULL:
            plan.levels = <int32_t*>take(&job.work, design.length * sizeof(int32_t))
        if not job.work.failed:
            run(&job.work, job.work.threads, run_task, &plan, ntasks, False)
        if not (job.work.failed or job.work.stopped):
            fit_groups(&plan, 0, count, True, &job.work)
    return results
