/* Runs a variant's kernels on the runtime's own queue, from the program that the runtime has built. */
#include "gpu.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gpu_table.h"

enum { MOST_QUEUED = 1024 }; /* launches; a driver keeps each in memory until it has run */

/* What is kept from call to call: the kernels of the variant that ran last, and their scratch buffers. */
typedef struct {
    const rs_program *program;
    void *built; /* the runtime's cl_program, which the kernels keep alive */
    rs_device device;
    void **kernels, **scratch;
    int64_t *scratch_room, *scratch_bytes;
    rs_work *work;
    int32_t *counters;
    uint32_t queued;
} prepared;

struct rs_gpu {
    pthread_mutex_t lock; /* duplicated contexts share a node, and a kernel holds its arguments */
    prepared kept;
    rs_message last_failure;
};

/* The process in which the first node was made. A driver's threads do not survive fork, so a child would
 * hang. */
static _Atomic pid_t owner;

void rs_gpu_describe(rknn_custom_op *op) {
    op->target = RKNN_TARGET_TYPE_GPU;
    op->cl_kernel_source = (char *)rs_gpu_op.source;
    op->cl_source_size = strlen(rs_gpu_op.source) + 1;
    snprintf(op->cl_kernel_name, sizeof op->cl_kernel_name, "%s", rs_gpu_op.entry_kernel);
    snprintf(op->cl_build_options, sizeof op->cl_build_options, "%s", rs_gpu_op.build_options);
}

bool rs_gpu_create(rs_gpu **gpu) {
    if (!owner) owner = getpid();
    *gpu = calloc(1, sizeof **gpu);
    if (*gpu) pthread_mutex_init(&(*gpu)->lock, NULL);
    return *gpu != NULL;
}

static void forget(prepared *kept) {
    const bool releases = owner == getpid();
    for (uint32_t i = 0; releases && kept->kernels && i < kept->program->n_launches; i++)
        if (kept->kernels[i]) kept->device.cl->ReleaseKernel(kept->kernels[i]);
    for (uint32_t i = 0; releases && kept->scratch && i < kept->program->n_scratch; i++)
        if (kept->scratch[i]) kept->device.cl->ReleaseMemObject(kept->scratch[i]);
    free(kept->kernels);
    free(kept->scratch);
    free(kept->scratch_room);
    free(kept->scratch_bytes);
    free(kept->work);
    free(kept->counters);
    *kept = (prepared){0};
}

void rs_gpu_free(rs_gpu *gpu) {
    forget(&gpu->kept);
    pthread_mutex_destroy(&gpu->lock);
    free(gpu);
}

static bool create_kernels(prepared *kept, rs_message *why) {
    const rs_program *program = kept->program;
    if (!(kept->kernels = calloc(program->n_launches, sizeof *kept->kernels)) ||
        !(kept->work = calloc(program->n_launches, sizeof *kept->work)) ||
        !(kept->counters = calloc(program->n_loops + 1, sizeof *kept->counters)) ||
        !(kept->scratch = calloc(program->n_scratch + 1, sizeof *kept->scratch)) ||
        !(kept->scratch_room = calloc(program->n_scratch + 1, sizeof *kept->scratch_room)) ||
        !(kept->scratch_bytes = calloc(program->n_scratch + 1, sizeof *kept->scratch_bytes)))
        return rs_say(why, "out of memory");
    for (uint32_t i = 0; i < program->n_launches; i++) {
        int status = 0;
        kept->kernels[i] = kept->device.cl->CreateKernel(kept->built, program->launches[i].name, &status);
        if (status != 0 && program->float64_at)
            return rs_say(why, "%s needs float64, which this device lacks", program->float64_at);
        if (!rs_cl_ok(status, "clCreateKernel", why)) return false;
    }
    return true;
}

static bool prepare(prepared *kept, const rs_opencl *cl, const rknn_gpu_op_context *handles,
                    const rs_program *program, rs_message *why) {
    void *built;
    if (!rs_cl_ok(cl->GetKernelInfo(handles->cl_kernel, CL_KERNEL_PROGRAM, sizeof built, &built, NULL),
                  "clGetKernelInfo", why))
        return false;
    if (kept->program == program && kept->built == built && kept->device.queue == handles->cl_command_queue)
        return true;
    forget(kept);
    *kept = (prepared){.program = program, .built = built};
    kept->device = (rs_device){.cl = cl, .context = handles->cl_context, .queue = handles->cl_command_queue};
    return rs_examine_device(&kept->device, why) && create_kernels(kept, why);
}

/* Finds this call's work, and grows the scratch buffers that are too small for it. */
static bool plan(prepared *kept, const rs_call *call, rs_message *why) {
    const rs_device *device = &kept->device;
    if (!kept->program->plan(call->sizes, device->is_cpu, kept->scratch_bytes, kept->work))
        return rs_say(why, "the input is too large");
    for (uint32_t i = 0; i < kept->program->n_scratch; i++) {
        const int64_t bytes = kept->scratch_bytes[i];
        if (bytes <= kept->scratch_room[i]) continue;
        if ((uint64_t)bytes > SIZE_MAX) return rs_say(why, "the input is too large");
        if (kept->scratch[i]) device->cl->ReleaseMemObject(kept->scratch[i]);
        const char *data = kept->program->scratch_data[i];
        const uint64_t flags = data ? CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR : CL_MEM_READ_WRITE;
        int status = 0;
        kept->scratch[i] = device->cl->CreateBuffer(device->context, flags, bytes, (void *)data, &status);
        if (!rs_cl_ok(status, "clCreateBuffer", why)) return false;
        kept->scratch_room[i] = bytes;
    }
    return true;
}

static int set_argument(const prepared *kept, uint32_t launch, uint32_t position, const rs_call *call,
                        const rs_shared *shared) {
    const rs_argument *argument = &kept->program->launches[launch].arguments[position];
    union {
        void *buffer;
        rs_param wide;
        uint32_t integer;
        float real;
    } value = {.wide.integer = 0};
    switch (argument->source) {
        case RS_FROM_TENSOR: value.buffer = shared[argument->index].buffer; break;
        case RS_FROM_SCRATCH: value.buffer = kept->scratch[argument->index]; break;
        case RS_FROM_OFFSET: value.wide.integer = shared[argument->index].offset; break;
        case RS_FROM_SIZE: value.wide.integer = call->sizes[argument->index]; break;
        case RS_FROM_PARAM: value.wide = call->params[argument->index]; break;
        case RS_FROM_COUNTER: value.wide.integer = kept->counters[argument->index]; break;
        case RS_FROM_ZERO: break;
    }
    const rs_param wide = value.wide;
    if (argument->bytes == 4 && argument->is_real) value.real = (float)wide.real;
    if (argument->bytes == 4 && !argument->is_real) value.integer = (uint32_t)wide.integer;
    const size_t bytes = argument->bytes ? argument->bytes : sizeof value.buffer;
    return kept->device.cl->SetKernelArg(kept->kernels[launch], position, bytes, &value);
}

static bool enqueue_one(prepared *kept, uint32_t i, const rs_call *call, const rs_shared *shared,
                        rs_message *why) {
    const rs_opencl *cl = kept->device.cl;
    for (uint32_t position = 0; position < kept->program->launches[i].n_arguments; position++)
        if (!rs_cl_ok(set_argument(kept, i, position, call, shared), "clSetKernelArg", why)) return false;
    /* A device may refuse our work-group size. Then it chooses one. */
    const size_t *const locals[] = {kept->work[i].local, NULL};
    int status = -1;
    for (int attempt = 0; attempt < 2 && status != 0; attempt++)
        status = cl->EnqueueNDRangeKernel(kept->device.queue, kept->kernels[i], 3, NULL, kept->work[i].global,
                                          locals[attempt], 0, NULL, NULL);
    if (!rs_cl_ok(status, "clEnqueueNDRangeKernel", why)) return false;
    return ++kept->queued % MOST_QUEUED != 0 || rs_cl_ok(cl->Finish(kept->device.queue), "clFinish", why);
}

/* The launches in `span`, repeated as the loops from number `loop` on say. */
static bool enqueue(prepared *kept, rs_loop span, uint32_t loop, const rs_call *call, const rs_shared *shared,
                    rs_message *why) {
    const rs_program *program = kept->program;
    for (uint32_t i = span.first; i < span.end;) {
        while (loop < program->n_loops && program->loops[loop].first < i) loop++;
        if (loop == program->n_loops || program->loops[loop].first > i) {
            if (!enqueue_one(kept, i++, call, shared, why)) return false;
            continue;
        }
        const int64_t rounds = program->rounds(loop, call->sizes, kept->counters);
        if (rounds > INT32_MAX) return rs_say(why, "the input is too large");
        for (kept->counters[loop] = 0; kept->counters[loop] < rounds; kept->counters[loop]++)
            if (!enqueue(kept, program->loops[loop], loop + 1, call, shared, why)) return false;
        i = program->loops[loop].end;
    }
    return true;
}

static bool launch(prepared *kept, const rs_call *call, rs_message *why) {
    const rs_device *device = &kept->device;
    rs_shared *shared = calloc(call->n_tensors, sizeof *shared);
    if (!shared) return rs_say(why, "out of memory");
    const rs_loop all = {0, kept->program->n_launches};
    const bool queued = rs_share_tensors(device, call, shared, why) &&
                        enqueue(kept, all, 0, call, shared, why) &&
                        rs_fetch_outputs(device, call, shared, why);
    /* After a failure too: no kernel may still be writing when the CPU takes over. */
    const int status = device->cl->Finish(device->queue);
    rs_release_tensors(device, call, shared);
    free(shared);
    return queued && rs_cl_ok(status, "clFinish", why);
}

static bool run(prepared *kept, const rknn_gpu_op_context *handles, const rs_call *call, rs_message *why) {
    if (!handles->cl_context || !handles->cl_command_queue || !handles->cl_kernel)
        return rs_say(why, "gpu_ctx has a NULL handle");
    if (owner != getpid()) return rs_say(why, "OpenCL was in use before this process was forked");
    const rs_opencl *cl = rs_find_opencl();
    if (!cl) return rs_say(why, "the runtime has loaded no libOpenCL.so of version 1.2 or later");
    const rs_program *program = &rs_gpu_op.programs[call->variant->kernel];
    if (program->choose) program = &rs_gpu_op.programs[program->choose(call->sizes)];
    /* The runtime may still be unpacking the inputs. */
    return rs_cl_ok(cl->Finish(handles->cl_command_queue), "clFinish", why) &&
           prepare(kept, cl, handles, program, why) && plan(kept, call, why) && launch(kept, call, why);
}

bool rs_gpu_run(rs_gpu *gpu, const rknn_gpu_op_context *handles, const rs_call *call, rs_message *why) {
    rs_message failure = {0};
    pthread_mutex_lock(&gpu->lock);
    const bool done = run(&gpu->kept, handles, call, &failure);
    if (!done) forget(&gpu->kept);
    /* The model goes on working, so do not say the same for every frame. */
    if (!done && strcmp(failure.text, gpu->last_failure.text) != 0)
        rs_say(why, "the GPU cannot run this node (%s), so it is left to the CPU.", failure.text);
    gpu->last_failure = failure;
    pthread_mutex_unlock(&gpu->lock);
    return done;
}
