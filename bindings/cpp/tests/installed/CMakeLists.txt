# An app that knows Serin only as an installed package. scripts/test-install.sh builds it outside the checkout.
cmake_minimum_required(VERSION 3.16)
project(digits C CXX)
find_package(Serin 0.1 REQUIRED)

foreach(kind serin static)
  add_executable(c-${kind} digits.c)
  target_link_libraries(c-${kind} serin::${kind})
endforeach()

add_executable(cpp main.cpp)
target_compile_features(cpp PRIVATE cxx_std_17)
target_link_libraries(cpp serin::serin)
