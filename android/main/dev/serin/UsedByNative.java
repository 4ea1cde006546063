package dev.serin;

/** Marks what the native library finds by name, so that R8 keeps it. Mark the member and its class. */
@interface UsedByNative {}
