/* What generated bindings call in libNAME.so. Unstable: users see only the bindings.
 *
 * Every library exports these same names and binds them to itself, so a binding finds them with dlopen and dlsym, and
 * never links to them. Each `int` is 0 or the command line's exit status. Any thread may call anything. */

#include <stdint.h>

/* Names a plan, an array or a submitted call. One that was released is refused as bad input, and never reused. */
typedef uint64_t hetc_handle;

extern const char hetc_program[];

/* A binding checks these two before all else. The fingerprint covers the entry points' names and types. */
uint64_t hetc_interface_version(void);
uint64_t hetc_fingerprint(const void *program);

/* Why this thread's last call failed. This text, like each other, holds until the thread's next call. */
const char *hetc_error(void);

/* Plans. `devices` is what --device takes, and `memory_limit` is in bytes, or 0 for none. */
int hetc_plan_open(const void *program, const char *devices, uint64_t memory_limit, hetc_handle *plan);
/* The plan that calls take when they name none. It starts on `auto`, and releasing it does nothing. */
int hetc_plan_default(const void *program, hetc_handle *plan);
/* Both wait for the plan's calls, and keep its arrays. A failure keeps the earlier choice. */
int hetc_plan_move(hetc_handle plan, const char *devices);
int hetc_plan_limit_memory(hetc_handle plan, uint64_t bytes);
int hetc_plan_device(hetc_handle plan, const char **devices);
/* Waits for all submitted calls, and reports the first failure among them that no wait has reported. */
int hetc_plan_wait(hetc_handle plan);
/* Counts are always kept. Times cost a little at every launch, so they must be asked for. */
int hetc_plan_time_kernels(hetc_handle plan, int is_timed);
/* Waits, and gives the JSON of --profile for all that the plan did since it was last taken. */
int hetc_plan_take_profile(hetc_handle plan, const char **json);

/* Arrays live on their plan's device, and move only when needed. `element` is a hetc_abi::Element as JSON. The rank
 * may be 0. Contents are row-major, at any alignment, and are copied; NULL stands for zeros. */
int hetc_array_new(hetc_handle plan, const char *element, uint64_t rank, const int64_t *shape, const void *contents,
                   hetc_handle *array);
/* Another library's array on the plan's CUDA device, used in place, which must outlive the handle. Its producer has
 * ordered its own work before the stream of hetc_plan_stream. */
int hetc_array_borrow_cuda(hetc_handle plan, const char *element, uint64_t rank, const int64_t *shape, uint64_t address,
                           uint64_t ordinal, int is_writable, hetc_handle *array);
int hetc_plan_stream(hetc_handle plan, uint64_t *cuda_stream);
/* The following wait for the calls that were submitted before them. If one that wrote the array failed, they fail as it
 * did, until the array is written again. `shape` has room for 8 sizes. */
int hetc_array_shape(hetc_handle array, uint64_t *rank, int64_t *shape);
int hetc_array_read(hetc_handle array, void *target, uint64_t bytes);
int hetc_array_write(hetc_handle array, const void *source, uint64_t bytes);
/* Lends the array's own memory: on a CUDA plan the device's (`ordinal` >= 0), else the host's (-1). The contents are
 * complete on return. Until `loan` is released the memory stays where it is, even if the array or the plan is
 * released, and both sides see each other's writes between calls. */
int hetc_array_lend(hetc_handle array, uint64_t *address, int64_t *ordinal, hetc_handle *loan);

/* `entry` counts the entry points from 0. The words of each argument are:
 *
 *   an immutable scalar      its bits, zero-extended
 *   else, in host memory     HETC_HOST, the address, then each size
 *   else, an array           HETC_ARRAY, the handle
 *
 * Host memory is row-major and may be misaligned. A wrong type, rank, size, overlap or plan is refused by the
 * parameter's name before anything runs. */
enum { HETC_HOST = 0, HETC_ARRAY = 1 };

/* Makes a whole call, after the submitted ones. Host memory is used in place, and `mut` arguments hold their final
 * values on return. A scalar result is one word, its bits. Any other is an address for hetc_free, then each size; or,
 * if `keeps_results`, one word, a new array. A failure leaves `results` as it was. */
int hetc_plan_call(hetc_handle plan, uint64_t entry, const uint64_t *arguments, int keeps_results, uint64_t *results);
void hetc_free(void *result);

/* Queues a call and returns. Host memory is copied first, so it cannot be `mut`. Each result, a scalar too, is a new
 * array, which later calls can take at once. `call` may be NULL. Sizes that disagree fail the queued call. */
int hetc_plan_submit(hetc_handle plan, uint64_t entry, const uint64_t *arguments, hetc_handle *results,
                     hetc_handle *call);
int hetc_call_is_done(hetc_handle call, int *is_done);
/* Gives the call's status, as often as asked. */
int hetc_call_wait(hetc_handle call);

/* Both run the call on copies of its `mut` arguments, and drop its results. The first loads its code and takes its
 * memory. The second times it on each of `candidates`, which `;` separates, or on each device worth trying if NULL,
 * and moves the plan to the fastest. */
int hetc_plan_warm_up(hetc_handle plan, uint64_t entry, const uint64_t *arguments);
int hetc_plan_keep_fastest(hetc_handle plan, uint64_t entry, const uint64_t *arguments, const char *candidates);

/* Releases any handle, and ignores one that is not live. Queued calls keep what they use. Releasing a plan waits for
 * its calls, and ends its arrays. */
void hetc_release(hetc_handle handle);
