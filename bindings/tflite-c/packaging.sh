# shellcheck shell=bash
# What the drop-in's packages for Linux, Android and iOS share. Source it after scripts/toolchains.sh.

DROP_IN_HEADERS=$ROOT/bindings/tflite-c/include/tensorflow/lite
# Metal's functions have the second prefix.
DROP_IN_EXPORTS=('TfLite*' 'TFLGpu*')

# functions_declared FOLDER: prints the name of each of the API's functions that a header in the folder declares.
functions_declared() { grep -rhoE --include '*.h' '\b(TfLite|TFLGpu)\w+\(' "$1" | tr -d '(' | sort -u; }

drop_in_functions() { functions_declared "$DROP_IN_HEADERS"; }

# forward_header FOLDER PATH TARGET: writes a header that only includes another. Both paths start at the folder.
forward_header() {
  local to_folder
  to_folder=$(dirname "/$2" | sed 's|/[^/][^/]*|../|g; s|^/$||')
  mkdir -p "$(dirname "$1/$2")"
  echo "#include \"$to_folder$3\"" >"$1/$2"
}

# copy_drop_in_headers FOLDER: gives the headers every path by which clients include TensorFlow Lite's or LiteRT's.
copy_drop_in_headers() {
  local folder=$1/tensorflow/lite path
  mkdir -p "$folder"
  cp -R "$DROP_IN_HEADERS/." "$folder"
  for path in builtin_ops.h c/{c_api_experimental,c_api_types,common}.h core/c/{c_api,c_api_experimental,common}.h \
    delegates/xnnpack/xnnpack_delegate.h; do
    forward_header "$folder" "$path" c/c_api.h
  done
  for path in delegates/gpu/{delegate_options,gl_delegate,cl/gpu_api_delegate}.h; do
    forward_header "$folder" "$path" delegates/gpu/delegate.h
  done
  cp -R "$folder" "$1/tflite"
}

# package_for_linux ARCHIVE FOLDER: writes the library and its headers.
#
# Cargo's own shared library cannot have versioned symbols. A program that was linked with TensorFlow Lite's asks for
# VERS_1.0, and the loader complains if that is missing.
package_for_linux() {
  local archive=$1 folder=$2 soname=libtensorflowlite_c.so functions name
  need_command cc gcc
  rm -rf "$folder"
  mkdir -p "$folder/lib"
  mapfile -t functions < <(drop_in_functions)
  echo "VERS_1.0 { global: $(printf '%s; ' "${DROP_IN_EXPORTS[@]}")local: *; };" >"$folder/exports"
  cc -shared -s "${functions[@]/#/-Wl,--require-defined=}" "$archive" -lpthread -ldl -lm -o "$folder/lib/$soname" \
    "-Wl,-soname,$soname,--version-script,$folder/exports,--no-undefined,--gc-sections,-z,relro,-z,now"
  rm "$folder/exports"
  # The delegates' libraries, as the Unity samples open them and as go-tflite links them.
  for name in tensorflowlite_{gpu_delegate,c_delegate_gpu} tensorflowlite-delegate_{xnnpack,external} XNNPACK; do
    ln -s $soname "$folder/lib/lib$name.so"
  done
  copy_drop_in_headers "$folder/include"
}
