/* libFuzzer's entry point. The first byte chooses the target, most often the frames. */
#include "fuzz/targets.h"

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t bytes)
{
    static fuzz_target *const targets[] = {fuzz_frames,    fuzz_frames,  fuzz_frames,
                                           fuzz_hello,     fuzz_verdict, fuzz_control_messages,
                                           fuzz_checkpoint};
    if (bytes)
        targets[input[0] % COUNT(targets)](input + 1, bytes - 1);
    return 0;
}
