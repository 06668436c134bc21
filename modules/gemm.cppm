// GPU matrix multiplication. docs/api.md describes everything that this module exports.
export module gemm;

export import :config;
export import :matmul;
export import :matrix;
export import :numeric;
export import :print;
export import :quantize;
export import :reference;
export import :run;
export import :view;
export import :weights;
