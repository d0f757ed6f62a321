/* The parsers of what comes from the network or a file, fed with arbitrary bytes. None may crash,
 * hang or write outside a call's output. Each target returns what the library made of its input. */
#pragma once

#include "support/check.h"

enum reaction { ACCEPTED, REFUSED, STILL_WAITING, REACTIONS };

typedef enum reaction fuzz_target(const uint8_t *input, size_t bytes);

/* Four bytes choose a call, and each further three alter a byte of its real traffic. */
fuzz_target fuzz_frames;
/* One byte says whether the rest is signed with the job's secret. */
fuzz_target fuzz_hello, fuzz_verdict;
fuzz_target fuzz_control_messages;
/* One byte chooses a sound checkpoint, and each further three alter a byte of it. Or it chooses
 * that the rest follows GGUF's version number. */
fuzz_target fuzz_checkpoint;
