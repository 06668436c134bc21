/* GPU matrix multiplication for C, for CUDA C++ and for any FFI. Link with libgemm.so (in CMake, gemm::c).
 *
 * Calls run on the current device, in the stream that they are given. They are thread-safe, do not wait for the
 * product and can be captured in a CUDA graph. docs/api.md has the details.
 *
 * Each struct starts with its own size, and later versions only add fields at the end, with 0 as their default.
 * So an old program works with a new library, and a new one with an old library while it leaves those fields 0. */
#ifndef GEMM_H
#define GEMM_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

struct CUstream_st; /* a cudaStream_t points to one */

typedef int32_t gemm_status;
enum {
  GEMM_OK = 0,
  GEMM_INVALID_ARGUMENT = 1,
  GEMM_UNSUPPORTED = 2,
  GEMM_WORKSPACE_TOO_SMALL = 3,
  GEMM_NO_GPU = 4,
  GEMM_WRONG_ARCHITECTURE = 5,
  GEMM_OUT_OF_MEMORY = 6,
  GEMM_CUDA_ERROR = 7,
  GEMM_INTERNAL_ERROR = 8 /* a fault in the library */
};

/* The values are those of cudaDataType, so CUDA_R_16F and its like can be passed as they are. */
typedef int32_t gemm_type;
enum {
  GEMM_F32 = 0,
  GEMM_F64 = 1,
  GEMM_F16 = 2,
  GEMM_S8 = 3,
  GEMM_C32 = 4, /* two floats */
  GEMM_C64 = 5, /* two doubles */
  GEMM_U8 = 8,
  GEMM_S32 = 10,
  GEMM_BF16 = 14,
  GEMM_S4 = 16, /* two to a byte, the first in the low bits */
  GEMM_U4 = 18,
  GEMM_E4M3 = 28,
  GEMM_E5M2 = 29,
  GEMM_B1 = 1000 /* eight to a byte, the first in the low bit; cudaDataType has no such type */
};

typedef int32_t gemm_order;
enum { GEMM_ROW_MAJOR = 0, GEMM_COLUMN_MAJOR = 1 };

/* The gated forms read B as gate columns followed by as many up columns, and write activation(gate) * up. */
typedef int32_t gemm_activation;
enum {
  GEMM_ACTIVATION_NONE = 0,
  GEMM_ACTIVATION_RELU = 1,
  GEMM_ACTIVATION_GELU = 2,
  GEMM_ACTIVATION_GELU_TANH = 3,
  GEMM_ACTIVATION_SILU = 4,
  GEMM_ACTIVATION_SWIGLU = 5,
  GEMM_ACTIVATION_GEGLU = 6,
  GEMM_ACTIVATION_GEGLU_TANH = 7,
  /* gpt-oss's: (u + 1) g sigmoid(1.702 g), with g = min(gate, 7) and u = clamp(up, -7, 7) */
  GEMM_ACTIVATION_CLAMPED_SWIGLU = 8
};

/* The side of a product that is cut into groups, whose ends lie in device memory. */
typedef int32_t gemm_groups;
enum {
  GEMM_GROUPS_NONE = 0,
  GEMM_GROUPS_ALONG_M = 1, /* each group of A's and D's rows has its own batch of B */
  GEMM_GROUPS_ALONG_K = 2  /* each group of K has its own batch of D */
};

/* How the slices of K are summed. Each adds them in a fixed order, so the same call gives the same bits on every run
 * with the same library, card and available SMs. */
typedef int32_t gemm_reduction;
enum {
  GEMM_REDUCTION_AUTOMATIC = 0,
  GEMM_REDUCTION_PARALLEL = 1,
  GEMM_REDUCTION_SERIAL = 2,
  GEMM_REDUCTION_CLUSTER = 3,
  GEMM_REDUCTION_STREAM_K = 4
};

/* What is counted when 1-bit operands are multiplied. */
typedef int32_t gemm_popcount;
enum { GEMM_POPCOUNT_OF_AND = 0, GEMM_POPCOUNT_OF_XOR = 1 };

/* A matrix in device memory, or a batch of them. Distances are in elements. Start from gemm_make_view(). */
typedef struct gemm_view {
  uint32_t size; /* sizeof(gemm_view) */
  gemm_type type;
  gemm_order order;
  int32_t conjugate; /* nonzero multiplies by the complex conjugate of A or B */
  const void* data;  /* D's is written */
  int64_t rows;
  int64_t columns;
  int64_t pitch;   /* from one row to the next, or one column if column-major: BLAS's leading dimension */
  int64_t batches; /* 1 for a single matrix */
  int64_t batch_stride;
  int64_t
      pointer_array; /* nonzero: `data` is a device array with a pointer for each batch, and batch_stride is unused */
  uint64_t packing;  /* 0, except in a view that gemm_pack has made */
} gemm_view;

/* A number or a tensor that an epilogue's text can name. */
typedef struct gemm_argument {
  uint32_t size;      /* sizeof(gemm_argument) */
  int32_t is_integer; /* nonzero makes the number an int, and not a real of the epilogue's precision */
  const char* name;
  const gemm_view* tensor; /* each side is D's or 1; the name stands for its element at the result's position */
  double number;           /* if there is no tensor */
} gemm_argument;

/* D = activation(alpha * row_scale * column_scale * (A B) + beta * C + bias) + residual
 * Start from gemm_default_options(), in which all but size and alpha are 0 or NULL. */
typedef struct gemm_options {
  uint32_t size; /* sizeof(gemm_options) */
  gemm_activation activation;
  double alpha;
  double alpha_imaginary;
  double beta;
  double beta_imaginary;
  /* These replace alpha and beta, and are read when the product runs. Each points to a float in device memory,
   * or to D's type if that is s32, f64 or complex. */
  const void* device_alpha;
  const void* device_beta;
  const gemm_view* c;            /* D's type and extents; may be D itself; not read when beta is 0 */
  const gemm_view* bias;         /* 1 x N for each column, or M x 1 for each row */
  const gemm_view* row_scale;    /* f32: M x 1, or 1 x 1 for all of A */
  const gemm_view* column_scale; /* f32: 1 x N, or 1 x 1 for all of B */
  struct CUstream_st* stream;
  void* workspace; /* aligned to 16 bytes; without one, the library uses memory that it keeps */
  size_t workspace_bytes;
  int32_t split_k; /* slices of K; 0 leaves it to the library */
  gemm_reduction reduction;
  int32_t batch_invariant; /* nonzero makes a row's bits independent of M, the batch count and the SMs */
  int32_t max_sms;         /* 0 uses every SM of the stream's context, which may be a green one */
  gemm_popcount popcount;
  int32_t tf32;              /* nonzero multiplies f32 operands as tf32 */
  int32_t fast_accumulation; /* nonzero leaves fp8 sums in the tensor cores' short accumulator */
  const char* kernel;        /* the name of the built-in kernel to use */
  const gemm_view* residual; /* D's type and extents; may be D itself */
  /* For training. Each has a type that D could have, and the last two see D's values before they are rounded. */
  const gemm_view* pre_activation; /* M x N, with N as in B: takes the values before the activation */
  const gemm_view* gradient_at; /* D's extents: multiply by the activation's derivative here, instead of applying it */
  const gemm_view* sums;        /* takes the sum of each of D's columns if it is one row, or of each row if a column */
  const gemm_view* amax;        /* 1 x 1: takes the largest magnitude in all of D's batches */
  /* For mixtures of experts. The host never reads `ends` or `gather`, which are contiguous vectors of s32. */
  const gemm_view* ends;   /* where each group ends, along M or K */
  const gemm_view* gather; /* along M: the row of A that each row of D takes; zeros if A has no such row */
  gemm_groups groups;
  int32_t zero_ungrouped_rows; /* along M: nonzero sets D's rows past the last end to 0, instead of leaving them */
  int32_t interleaved_gates;   /* nonzero: a gated activation's gate and up columns take turns in B */
  int32_t split_precision;     /* nonzero lets the tensor cores multiply f32 and c32, as sums of tf32 pieces */
  /* For fp8 with scales in blocks. They are f32, and a count of blocks is rounded up. A and B need both or neither. */
  const gemm_view* a_block_scales; /* M x K/128, or M/128 x K/128. With `gather`, its rows are A's */
  const gemm_view* b_block_scales; /* K/128 x N/128, or K/128 x N */
  const gemm_view* d_block_scales; /* M x N/128, with N as in D: an e4m3 D is quantised, and this takes its scales */
  /* With either of these, the first call compiles its kernel with NVRTC, unless the disk cache has it. */
  const char* config;   /* the kernel to run, such as "tile=128x256x64 stages=4"; by default for the views' layouts */
  const char* epilogue; /* C++ that follows the built-in epilogue, such as "cap * tanh(value / cap)" */
  const gemm_argument* arguments; /* the epilogue's */
  int64_t argument_count;
} gemm_options;

/* Weights that are narrower than the f16 or bf16 activations. The two of fp4 have a scale for each 32 or 16 of K. */
typedef int32_t gemm_weight_type;
enum {
  GEMM_WEIGHTS_INT4 = 1,
  GEMM_WEIGHTS_MXFP4 = 2,
  GEMM_WEIGHTS_NVFP4 = 3,
  GEMM_WEIGHTS_INT8 = 4,
  GEMM_WEIGHTS_E4M3 = 5
};

/* How a checkpoint arranges their tensors. docs/quantised.md gives the extents and types of each. */
typedef int32_t gemm_weight_format;
enum {
  GEMM_FORMAT_PLAIN = 0,
  GEMM_FORMAT_GPTQ = 1,
  GEMM_FORMAT_GPTQ_V2 = 2,
  GEMM_FORMAT_AWQ = 3,
  GEMM_FORMAT_COMPRESSED_TENSORS = 4,
  GEMM_FORMAT_DENSE = 5, /* `codes` are unquantised weights, which are rounded to the nearest */
  GEMM_FORMAT_DENSE_WITH_ZERO_POINTS = 6
};

/* weight = global_scale * scale * (code - zero point). Start from zeros, and set `size`. */
typedef struct gemm_stored_weights {
  uint32_t size; /* sizeof(gemm_stored_weights) */
  gemm_weight_type type;
  gemm_weight_format format;
  int32_t group_size; /* 32, 64, a multiple of 128, or -1 for all of K; 0 leaves it to the scales' extents */
  const gemm_view* codes;
  const gemm_view* scales;
  const gemm_view* zero_points;  /* for int4 and int8; without them, the middle of the codes' range */
  const gemm_view* group_index;  /* for act-order: a vector of s32 with the group of each k */
  const gemm_view* global_scale; /* f32: 1 x 1, or N x 1 */
  int64_t k;                     /* if the last word of a row's codes is not full */
  int64_t global_scale_divides;  /* nonzero divides by global_scale */
} gemm_stored_weights;

/* One matrix. An input's `pitch` is 0 or more. D's is at least `columns` if it is row-major, and else at least `rows`.
 */
static inline gemm_view gemm_make_view(gemm_type type, const void* data, int64_t rows, int64_t columns,
                                       gemm_order order, int64_t pitch) {
  const gemm_view view = {sizeof(gemm_view), type, order, 0, data, rows, columns, pitch, 1, 0, 0, 0};
  return view;
}

static inline gemm_options gemm_default_options(void) {
  gemm_options options;
  memset(&options, 0, sizeof options);
  options.size = sizeof options;
  options.alpha = 1;
  return options;
}

/* Queues D = A B, with the epilogue of `options`, which may be NULL. The structs are not kept after the call. */
gemm_status gemm_matmul(const gemm_view* a, const gemm_view* b, const gemm_view* d, const gemm_options* options);

/* The scratch memory that gemm_matmul needs for these arguments on the current device. */
gemm_status gemm_workspace_bytes(const gemm_view* a, const gemm_view* b, const gemm_view* d,
                                 const gemm_options* options, size_t* bytes);

/* C = alpha op(A) op(B) + beta C on column-major matrices, as in BLAS. The arguments are those of cublasGemmEx,
 * with a stream for the handle and without the last two.
 * A transpose is 'N', 'T' or 'C' in either case, or CUBLAS_OP_N, CUBLAS_OP_T or CUBLAS_OP_C.
 * alpha and beta point to a float in host memory, or to C's type if that is s32, f64 or complex. */
gemm_status gemm_blas(struct CUstream_st* stream, int32_t transpose_a, int32_t transpose_b, int64_t m, int64_t n,
                      int64_t k, const void* alpha, const void* a, gemm_type a_type, int64_t lda, const void* b,
                      gemm_type b_type, int64_t ldb, const void* beta, void* c, gemm_type c_type, int64_t ldc);

/* The same for `batches` products, with the arguments of cublasGemmBatchedEx. a, b and c are arrays in device memory.
 */
gemm_status gemm_blas_batched(struct CUstream_st* stream, int32_t transpose_a, int32_t transpose_b, int64_t m,
                              int64_t n, int64_t k, const void* alpha, const void* const* a, gemm_type a_type,
                              int64_t lda, const void* const* b, gemm_type b_type, int64_t ldb, const void* beta,
                              void* const* c, gemm_type c_type, int64_t ldc, int64_t batches);

/* Queues one pass that writes e4m3 `values` and f32 `scales`, whose product is near x, which is f16, bf16 or f32.
 * The extents of `scales` say whether a block is 1 x 128, 128 x 1 or 128 x 128. */
gemm_status gemm_quantize(const gemm_view* x, const gemm_view* values, const gemm_view* scales,
                          struct CUstream_st* stream);

/* Frees the scratch memory that the library keeps on the current device for calls without a workspace, except what
 * graphs own. It waits for the device. Later calls allocate again. */
gemm_status gemm_release_memory(void);

/* Why this thread's latest call failed, or "" if it did not. The text lasts until the thread's next call. */
const char* gemm_last_error(void);

/* Says which kernel gemm_matmul would run for these arguments on the current device, and why. The text is for people.
 * It is cut to fit in `bytes`, and always ends with a 0. */
gemm_status gemm_explain(const gemm_view* a, const gemm_view* b, const gemm_view* d, const gemm_options* options,
                         char* text, size_t bytes);

/* The device memory that gemm_pack needs for these weights. */
gemm_status gemm_packed_bytes(const gemm_stored_weights* stored, size_t* bytes);

/* Queues the packing of weights into `memory`, which is aligned to 16 bytes, and fills in a K x N view of it for use as
 * gemm_matmul's B. The caller sets that view's `size`. With a group_index, this waits for the stream. The layout may
 * change with any version of the library, so do not save it. */
gemm_status gemm_pack(const gemm_stored_weights* stored, void* memory, size_t bytes, gemm_view* packed,
                      struct CUstream_st* stream);

/* Queues writing packed weights to a K x N view of f16, bf16 or f32. */
gemm_status gemm_dequantize(const gemm_view* packed, const gemm_view* to, struct CUstream_st* stream);

/* Checks a Config, and writes its plan as lines of name=value, as gemm_explain writes its text. It needs no GPU.
 * What the Config leaves open of its operands is as in an f16 linear layer: B is column-major and has A's type. */
gemm_status gemm_plan(const char* config, char* text, size_t bytes);

/* Compiles every kernel of such a Config into the disk cache. It needs no GPU. */
gemm_status gemm_compile(const char* config);

#ifdef __cplusplus
}
#endif

#endif
