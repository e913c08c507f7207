// Puts a file into the library as the array `name`, with a zero byte after it.
#pragma once

#define SPEEDTRAP_EMBED(name, path)                                                               \
  asm(".pushsection .rodata\n.balign 64\n" #name ":\n.incbin \"" path "\"\n.byte 0\n.popsection"); \
  extern "C" __attribute__((visibility("hidden"))) const char name[];
