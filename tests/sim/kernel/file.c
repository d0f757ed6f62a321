#include "sim/kernel/file.h"

#include <errno.h>
#include <stdlib.h>

#include "sim/kernel/scheduler.h"

enum { FIRST_DESCRIPTOR = 3 };

bool can_open_file(void)
{
    if (sim_now >= current->process->no_descriptors_until)
        return true;
    current->process->failed_opens++;
    errno = EMFILE;
    return false;
}

int open_file(struct file *file)
{
    struct process *process = file->owner = current->process;
    int descriptor = FIRST_DESCRIPTOR;
    while (descriptor < process->file_room && process->files[descriptor])
        descriptor++;
    if (descriptor >= process->file_room) {
        struct file **files = allocate((size_t)descriptor * 4 * sizeof(struct file *));
        for (int i = 0; i < process->file_room; i++)
            files[i] = process->files[i];
        free(process->files);
        process->files = files;
        process->file_room = descriptor * 4;
    }
    process->files[descriptor] = file;
    return descriptor;
}

void *file_at(int descriptor, const struct file_ops *ops)
{
    const struct process *process = current->process;
    struct file *file =
        descriptor >= 0 && descriptor < process->file_room ? process->files[descriptor] : NULL;
    if (!file || (ops && file->ops != ops))
        check_failed(HERE, "descriptor %d is %s", descriptor,
                     file ? "of another kind" : "not open");
    return file;
}

static void close_in(struct process *process, int descriptor)
{
    struct file *file = process->files[descriptor];
    process->files[descriptor] = NULL;
    remove_watches(file);
    if (file->ops->close)
        file->ops->close(file, process);
}

void close_file(int descriptor)
{
    if (descriptor < 0)
        return;
    enter_kernel();
    file_at(descriptor, NULL);
    close_in(current->process, descriptor);
}

void close_all_files(struct process *process)
{
    for (int descriptor = 0; descriptor < process->file_room; descriptor++)
        if (process->files[descriptor])
            close_in(process, descriptor);
}

int count_files(const struct process *process)
{
    int count = 0;
    for (int descriptor = 0; descriptor < process->file_room; descriptor++)
        count += process->files[descriptor] != NULL;
    return count;
}
