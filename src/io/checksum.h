// The CRC-32 of zip archives, and reading a file's bytes together with theirs.
#pragma once

#include "base/base.h"

// As zlib's: `checksum` is that of the bytes before these, or 0.
uint32_t rush_crc32(uint32_t checksum, const void *data, size_t bytes);

// The pool shares the work. False, with no error, if the system won't read that way or the file is too short.
bool rush_read_with_crc32(int descriptor, int64_t position, void *to, size_t bytes, uint32_t *checksum);
