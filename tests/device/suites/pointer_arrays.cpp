// Batches that are found through arrays of pointers.
#include <doctest/doctest.h>

#include <functional>
#include <string>
#include <vector>

import catalog;
using namespace harness;

namespace {

enum Array { of_a = 1, of_b = 2, of_c = 4, of_d = 8, of_all = 15 };

// `arrays` has a bit for each tensor that is a pointer array.
Case with_arrays(int arrays, Case test) {
  if (!test.in_place) test.c = test.d;
  test.a.pointer_array = (arrays & of_a) != 0;
  test.b.pointer_array = (arrays & of_b) != 0;
  test.d.pointer_array = (arrays & of_d) != 0;
  if (test.c) test.c->pointer_array = (arrays & of_c) != 0;
  return test;
}

// The pitches stay aligned, and each batch starts one element further from an aligned address than the last.
Case misaligned(Case test) {
  for (Layout* layout : {&test.a, &test.b, &test.d}) {
    layout->alignment = layout->batch_gap = 1;
    layout->odd_pitch = false;
    layout->pitch = 160;
  }
  return test;
}

const Case plain{.shape = {139, 72, 136, 5}, .beta = 2};

} // namespace

TEST_SUITE("groups") {
  TEST_CASE("pointer arrays in each mix with strided views") {
    Cases cases;
    for (int arrays = 1; arrays <= of_all; ++arrays) {
      add(cases, library_and(), with_arrays(arrays, in_layout(arrays, plain)));
      add(cases, {through_matmul()}, with_arrays(arrays, misaligned(in_layout(arrays / 2, plain))));
    }
    expect_right(cases);
  }

  TEST_CASE("pointer arrays on each policy") {
    Cases cases;
    for (const Route& kernel : kernels(Group::typical)) {
      const bool tma = kernel.plan->loader == Loader::tma;
      const Case test = on(kernel, plain);
      for (const Split split : splits(kernel, 2))
        cases.push_back(with(split, with_arrays(tma ? of_c | of_d : of_all, test)));
      cases.push_back(with_arrays(of_all, tma ? test : misaligned(test)));
      if (tma) cases.back().refusal = Refusal{Code::unsupported, {"pointer"}};
    }
    expect_right(cases);
  }

  TEST_CASE("pointer arrays in each format, and as BLAS takes them") {
    Cases cases;
    for (const Format& format : all_formats())
      for (int layout = 4; layout < 8 && format.available() && bits(format.a) >= 8; ++layout) {
        Case test = format.into(format.outputs().front(),
                                in_layout(layout, {.shape = {37, 41, 75, 3}, .in_place = true, .beta = 2}));
        if (layout % 3 == 0) test = misaligned(test);
        const bool in_blas = !format.tf32 && !format.fast_accumulation && !format.split_precision;
        add(cases, {in_blas ? through_batched_blas() : through_matmul()}, with_arrays(of_all, test));
      }
    expect_right(cases);
  }

  TEST_CASE("pointer arrays with each candidate, reduction and term") {
    Cases cases;
    const Case test = with_arrays(of_all, {.shape = {139, 72, 520, 3}, .beta = 2});
    const Call call = outline(test);
    for (const Choice& choice : candidates(call.a, call.b, call.d, call.options))
      add(cases, {through_matmul(choice)}, test);
    for (const Split split : {Split{Reduction::parallel, 3}, {Reduction::serial, 3}, {Reduction::stream_k, 0}})
      add(cases, library_and(), with(split, test));
    for (const Activation activation : {Activation::gelu, Activation::swiglu})
      add(cases, library_and(),
          with_arrays(of_all, {.shape = {139, 144, 136, 3},
                               .residual = Layout{.pointer_array = true},
                               .alpha = 0.125,
                               .bias = {.span = Span::columns, .batched = true},
                               .options = {.activation = activation}}));
    for (const Shape shape :
         {Shape{8, 8, 8, 3000}, {40, 24, 0, 3}, {40, 24, 16, 1}, {40, 24, 16, 0}, {520, 520, 264, 3}})
      add(cases, library_and(), with_arrays(of_all, {.shape = shape, .beta = 2}));
    expect_right(cases);
  }
}
