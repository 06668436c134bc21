// A program that links a C++ entry point and never calls it, so only a check at its start can stop it.
import gemm;

int main(int argc, char** /*argv*/) { return argc > 1 && gemm::synchronize().ok() ? 1 : 0; }
