/* Loading the modules for TLS, UCX and CUDA at run time. */
#pragma once

/* A symbol of a module that lies beside the library, or else wherever the loader looks. NULL:
 * dlerror tells why. A module is never unloaded, as neither UCX nor CUDA can be. */
const void *am__load_module(const char *name, const char *symbol);
