#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

import harness;

int main(int argc, char** argv) { return harness::run_tests(argc, argv); }
