// Random choices that are the same on every machine, as the standard library's
// distributions are not.

#ifndef AUTOCHUNK_OPCHECK_RANDOM_H_
#define AUTOCHUNK_OPCHECK_RANDOM_H_

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <utility>
#include <vector>

namespace autochunk::opcheck {

class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t Bits() {
    state_ = state_ * 6364136223846793005 + 1442695040888963407;
    const uint64_t mixed = (state_ ^ (state_ >> 32)) * 0xd6e8feb86659fd93;
    return mixed ^ (mixed >> 32);
  }
  // Both bounds are included.
  int64_t Between(int64_t low, int64_t high) {
    return high <= low ? low
                       : low + static_cast<int64_t>(Bits() % (high - low + 1));
  }
  bool Percent(int chance) { return Between(0, 99) < chance; }

  template <typename T>
  T Pick(const std::vector<T>& items) {
    return items[Between(0, std::ssize(items) - 1)];
  }
  template <typename T>
  T Pick(std::initializer_list<T> items) {
    return items.begin()[Between(0, std::ssize(items) - 1)];
  }

  template <typename T>
  void Shuffle(std::vector<T>& items) {
    for (int64_t i = std::ssize(items) - 1; i > 0; --i)
      std::swap(items[i], items[Between(0, i)]);
  }

 private:
  uint64_t state_;
};

}  // namespace autochunk::opcheck

#endif  // AUTOCHUNK_OPCHECK_RANDOM_H_
