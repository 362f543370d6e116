// A call that is inlined twice over, in a function that has only a local symbol.
extern "C" void probe();

volatile int calls;  // keeps each call from being a tail call

namespace model {

template <typename T>
struct Layer {
  [[gnu::always_inline]] void reserve(T count) {
    probe();  // innermost
    calls = count;
  }
};

[[gnu::always_inline]] inline void build(int count) {
  Layer<long> layer;
  layer.reserve(count);  // middle
  calls = 2;
}

[[gnu::noinline]] static void train(int count) {
  build(count);  // outermost
  calls = 3;
}

}  // namespace model

int main(int argc, char**) {
  model::train(argc);  // in main
  return calls - 3;
}
