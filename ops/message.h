// The text of an error, put together only when there is one.
#pragma once

#include <initializer_list>
#include <ostream>

namespace percept::ops {

// Refers to a value that can be printed, or to a list of them.
class Part {
 public:
  Part(const char* text)
      : value_(text), print_([](std::ostream& out, const void* value) {
          out << static_cast<const char*>(value);
        }) {}

  template <class T>
  Part(const T& given) : value_(&given), print_(print<T>) {}

  friend std::ostream& operator<<(std::ostream& out, const Part& part) {
    part.print_(out, part.value_);
    return out;
  }

 private:
  template <class T>
  static void print(std::ostream& out, const void* pointer) {
    const T& value = *static_cast<const T*>(pointer);
    if constexpr (requires { out << value; }) {
      out << value;
    } else {
      out << '[';
      for (const auto& item : value) out << (&item == value.data() ? "" : ", ") << item;
      out << ']';
    }
  }

  const void* value_;
  void (*print_)(std::ostream&, const void*);
};

// Throws std::invalid_argument.
[[noreturn]] [[gnu::cold]] void refuse(const char* op, std::initializer_list<Part> message);

}  // namespace percept::ops
