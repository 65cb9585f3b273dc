#pragma once

#include <cstddef>

// Walks the fields of a plain struct, so that no message between our processes can forget one.
namespace watchdog::fields {

struct AnyField {
  template <class T>
  operator T&() const;
};

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
#pragma GCC diagnostic ignored "-Wconversion"
template <class Struct, class... Fields>
consteval std::size_t count() {
  if constexpr (requires { Struct{Fields{}..., AnyField{}}; }) {
    return count<Struct, Fields..., AnyField>();
  } else {
    return sizeof...(Fields);
  }
}
#pragma GCC diagnostic pop

#define WATCHDOG_VISIT(n, ...)    \
  if constexpr (size == (n)) {    \
    auto& [__VA_ARGS__] = object; \
    visitor(__VA_ARGS__);         \
  }

// Calls `visitor` once, with every field.
template <class Struct, class Visitor>
void visit([[maybe_unused]] Struct& object, [[maybe_unused]] Visitor visitor) {
  constexpr std::size_t size = count<Struct>();
  static_assert(size <= 24, "split this struct");
  static_assert(size > 0 || sizeof(Struct) == 1, "not a plain struct");
  WATCHDOG_VISIT(1, a)
  WATCHDOG_VISIT(2, a, b)
  WATCHDOG_VISIT(3, a, b, c)
  WATCHDOG_VISIT(4, a, b, c, d)
  WATCHDOG_VISIT(5, a, b, c, d, e)
  WATCHDOG_VISIT(6, a, b, c, d, e, f)
  WATCHDOG_VISIT(7, a, b, c, d, e, f, g)
  WATCHDOG_VISIT(8, a, b, c, d, e, f, g, h)
  WATCHDOG_VISIT(9, a, b, c, d, e, f, g, h, i)
  WATCHDOG_VISIT(10, a, b, c, d, e, f, g, h, i, j)
  WATCHDOG_VISIT(11, a, b, c, d, e, f, g, h, i, j, k)
  WATCHDOG_VISIT(12, a, b, c, d, e, f, g, h, i, j, k, l)
  WATCHDOG_VISIT(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  WATCHDOG_VISIT(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  WATCHDOG_VISIT(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  WATCHDOG_VISIT(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
  WATCHDOG_VISIT(17, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q)
  WATCHDOG_VISIT(18, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r)
  WATCHDOG_VISIT(19, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s)
  WATCHDOG_VISIT(20, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t)
  WATCHDOG_VISIT(21, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u)
  WATCHDOG_VISIT(22, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v)
  WATCHDOG_VISIT(23, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w)
  WATCHDOG_VISIT(24, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x)
}

#undef WATCHDOG_VISIT

}  // namespace watchdog::fields
