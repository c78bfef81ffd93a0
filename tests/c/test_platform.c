// What every system's folder in src/base/platform must give.
#include <errno.h>

#include "base/platform/atomic_file.h"
#include "base/platform/memory.h"
#include "base/platform/private_files.h"
#include "base/platform/process.h"
#include "check.h"

#define NOT_ASCII "-\xc3\xa9\xe5\xbc\xa0 (1).bin"

static bool save(const char *path, const char *text, bool fails) {
    rush_atomic_file file;
    rush_start_file(&file, path);
    rush_write_file(&file, text, strlen(text));
    if (fails) rush_fail(RUSH_VALUE_ERROR, "on purpose");
    return rush_finish_file(&file);
}

static const char *content_of(const char *path) {
    static char text[64];
    FILE *file = rush_open_file(path, "rb");
    text[file ? fread(text, 1, sizeof text - 1, file) : 0] = '\0';
    if (file) fclose(file);
    return text;
}

TEST(a_save_replaces_a_file_whole_or_not_at_all) {
    const char *path = own_file_name(NOT_ASCII);
    CHECK_ERROR(save(path, "never", true), RUSH_VALUE_ERROR, "on purpose");
    CHECK(!rush_open_file(path, "rb") && errno == ENOENT);
    CHECK(save(path, "the first\r\n\n\x1a.", false));
    CHECK_ERROR(save(path, "lost", true), RUSH_VALUE_ERROR, "on purpose");
    CHECK_TEXT(content_of(path), "the first\r\n\n\x1a.");
    CHECK(save(path, "second", false));
    CHECK_TEXT(content_of(path), "second");

    FILE *reader = rush_open_file(path, "rb");
    CHECK(rush_file_size(reader) == 6 && rush_seek_file(reader, 2) && fgetc(reader) == 'c');
    CHECK(save(path, "3rd", false));
    fclose(reader);
    CHECK_TEXT(content_of(path), "3rd");
    CHECK(rush_remove_file(path));
    CHECK_ERROR(save("no such folder/file", "text", false), RUSH_OS_ERROR, "can't write no such folder/file");
}

static bool maps_files(void) { return rush_map_file(0, 0, RUSH_MAP_SHARED) || errno != ENOSYS; }

TEST(writes_reach_a_file_only_through_a_shared_mapping) {
    if (!REQUIRES(maps_files())) return;
    const char *path = own_file_name(".bin");
    save(path, "abc", false);
    FILE *file = rush_open_file(path, "r+b");
    char *own = rush_map_file(rush_descriptor_of(file), 3, RUSH_MAP_COPY_ON_WRITE);
    char *shared = rush_map_file(rush_descriptor_of(file), 3, RUSH_MAP_SHARED);
    fclose(file);
    if (!CHECK(own && shared)) return;
    own[0] = 'A';
    shared[1] = 'B';
    CHECK(own[2] == 'c' && shared[0] == 'a');
    rush_unmap_file(own, 3);
    rush_unmap_file(shared, 3);
    CHECK_TEXT(content_of(path), "aBc");
    rush_remove_file(path);
}

static void find_own_file(void *found, const rush_folder_entry *entry) {
    if (!strcmp(entry->name, own_file_name(NOT_ASCII))) *(rush_folder_entry *)found = *entry;
}

TEST(a_private_file_is_made_once_and_read_within_its_limit) {
    if (!REQUIRES(rush_open_private_folder("."))) return;
    const char *path = own_file_name(NOT_ASCII);
    rush_buffer content = {0};
    rush_folder_entry found = {0};
    CHECK(!rush_write_private_file(path, RUSH_END_OF_FILE, "no", 2));
    CHECK(rush_write_private_file(path, RUSH_NEW_FILE, "ab", 2) &&
          !rush_write_private_file(path, RUSH_NEW_FILE, "no", 2));
    CHECK(rush_write_private_file(path, RUSH_END_OF_FILE, "\nc", 2) && !rush_open_private_folder(path));
    CHECK(!rush_read_private_file(path, 3, &content));
    CHECK(rush_read_private_file(path, 4, &content) && content.size == 4 && !memcmp(content.data, "ab\nc", 4));
    rush_touch_file(path);
    rush_list_folder(".", find_own_file, &found);
    CHECK(found.bytes == 4 && llabs(found.age) < 60);
    rush_buffer_free(&content);
    rush_remove_file(path);
}

TEST(a_tensor_beyond_the_address_space_is_an_error) {
    const int64_t beyond = (int64_t)(SIZE_MAX / 4) + 2;  // its bytes would wrap around to 4
    CHECK_ERROR(rush_zeros(RUSH_INTS(beyond)), RUSH_RUNTIME_ERROR, "overflows");
    CHECK_ERROR(rush_resize(rush_zeros(RUSH_INTS(1)), RUSH_INTS(beyond), NULL), RUSH_RUNTIME_ERROR, "overflows");
}

TEST(the_clock_the_cpus_and_the_entropy_are_real) {
    const int64_t before = rush_clock();
    rush_sleep(30);
    const int64_t slept = rush_clock() - before;
    CHECK(slept > 10000000 && slept < INT64_C(20000000000));
    CHECK(rush_count_cpus() >= 1 && rush_entropy() != rush_entropy());
    CHECK(!rush_open_library("./no such library"));
}
