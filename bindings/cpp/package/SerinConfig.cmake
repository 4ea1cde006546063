# Defines serin::serin, the shared library, and serin::static. Each carries the C and C++ headers.
if(TARGET serin::serin)
  return()
endif()

get_filename_component(_serin_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
string(REPLACE " " ";" _serin_libraries "@LIBRARIES@")

add_library(serin::serin SHARED IMPORTED)
set_target_properties(serin::serin PROPERTIES
  IMPORTED_LOCATION "${_serin_prefix}/lib/libserin.so.@VERSION@"
  INTERFACE_INCLUDE_DIRECTORIES "${_serin_prefix}/include")

add_library(serin::static STATIC IMPORTED)
set_target_properties(serin::static PROPERTIES
  IMPORTED_LOCATION "${_serin_prefix}/lib/libserin.a"
  INTERFACE_INCLUDE_DIRECTORIES "${_serin_prefix}/include"
  INTERFACE_LINK_LIBRARIES "${_serin_libraries}")

unset(_serin_prefix)
unset(_serin_libraries)
