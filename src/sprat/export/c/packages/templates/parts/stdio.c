#include <stdalign.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "@name@.h"

#define SAY(text) puts(text)

static inline void say_value(float value) { printf("%g\n", (double)value); }
