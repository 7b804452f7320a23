"""One fit for each run of a design's rows."""
from libc.stdint cimport int64_t

from fastreg.kernels.data.designs cimport Design
from fastreg.kernels.data.tiles cimport Columns, fetch_rows
from fastreg.kernels.drivers.fitting cimport Method, checked_method, fit_design, open_fit, record_fit
from fastreg.kernels.drivers.results cimport Results, Rows
from fastreg.kernels.estimates.solution cimport Estimate
from fastreg.kernels.families.arrays cimport Likelihood
from fastreg.kernels.runtime.work cimport (
    NO_MEMORY,
    Job,
    Status,
    Work,
    close_private,
    interrupted,
    open_private,
    run,
)

import numpy as np

# A task takes groups with about this many values in all. A group with more is given all the threads.
cdef Py_ssize_t TASK_VALUES = 6000, THREADED_VALUES = 2_000_000

cdef struct Plan:
    const Columns* design
    Method method
    const int64_t* offsets  # group g has the rows from offsets[g] up to offsets[g + 1]
    const int64_t* tasks  # likewise, the groups of each task
    const Rows* out
    Work* work


cdef void fit_groups(const Plan* plan, Py_ssize_t first, Py_ssize_t last, bint large, Work* work) noexcept nogil:
    """Those of these groups that are large, or those that are not."""
    cdef Columns group = plan.design[0]
    cdef Py_ssize_t g, m = group.ncols + 1
    cdef Estimate fit
    cdef Status status
    cdef double* meat = open_fit(&fit, m, work)
    for g in range(first, last):
        group.first, group.nrows = plan.offsets[g], plan.offsets[g + 1] - plan.offsets[g]
        if (group.nrows * m > THREADED_VALUES) != large:
            continue
        if work.failed:
            plan.out.status[g] = NO_MEMORY
            continue
        if g + 1 < last:
            fetch_rows(plan.design, plan.offsets[g + 1], plan.offsets[g + 2] - plan.offsets[g + 1])
        status = fit_design(&group, &plan.method, &fit, meat, work)
        record_fit(plan.out, g, status, &group, &plan.method, &fit)
        if large and interrupted(plan.work, 0):
            return


cdef void run_task(void* context, Py_ssize_t item, Py_ssize_t worker) noexcept nogil:
    cdef const Plan* plan = <const Plan*>context
    cdef Work work
    cdef void* buffer = open_private(&work)
    fit_groups(plan, plan.tasks[item], plan.tasks[item + 1], False, &work)
    close_private(&work, buffer)


def fit(Design design not None, offsets, Likelihood family, bint expected, bint firth, int errors, threads=None):
    """Fit rows offsets[g] to offsets[g + 1] − 1 of the design, for each g."""
    cdef const int64_t[::1] starts = design.runs(offsets)
    cdef Py_ssize_t count = starts.shape[0] - 1, m = design.c.ncols + 1
    cdef Results results = Results(count, m - 1 + design.c.intercept)
    cdef int64_t[::1] tasks = np.zeros(count + 1, np.int64)
    cdef Py_ssize_t g, ntasks = 0
    for g in range(1, count + 1):
        if g == count or (starts[g] - starts[tasks[ntasks]]) * m >= TASK_VALUES:
            ntasks += 1
            tasks[ntasks] = g
    cdef Job job = Job(threads, design.c.nrows, m + 1)
    cdef Plan plan
    plan.design, plan.method = &design.c, checked_method(family, expected, firth, errors)
    plan.offsets, plan.tasks, plan.out, plan.work = &starts[0], &tasks[0], &results.c, &job.work
    with job, nogil:
        run(&job.work, job.work.threads, run_task, &plan, ntasks, False)
        if not job.work.stopped:
            fit_groups(&plan, 0, count, True, &job.work)
    return results
