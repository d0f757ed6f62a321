#include "device/cuda/errors.h"

#include <stdarg.h>
#include <stdio.h>

const char *format_error(const char *format, ...)
{
    static _Thread_local char text[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return text;
}

const char *cuda_error(const char *call, cudaError_t error)
{
    if (error == cudaSuccess)
        return NULL;
    cudaGetLastError(); /* or a later launch would be blamed for it */
    return format_error("%s: %s", call, cudaGetErrorString(error));
}
