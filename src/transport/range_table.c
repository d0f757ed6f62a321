/* All atomics here are sequentially consistent: each protocol writes one word and then reads
 * another that a rival writes, and relies on one of the two seeing the other. */
#include "transport/range_table.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "allmesh/comm.h"
#include "os/memfd.h"
#include "os/memory_limit.h"
#include "util/error.h"

enum { BASE_CAPACITY = 65536, CAPACITY_PER_PROCESS = 1024, INDEX_BITS = 24, TICK = 1 << 16 };
enum { BACKING_STEP = 2 << 20 };

enum phase { FREE, CLAIMING, LIVE, CLEARING };

struct record {
    /* From the lowest bit: the phase, the process that set it, and a count of changes. */
    _Atomic uint64_t state;
    _Atomic uint64_t handle, offset, bytes, pinned_by;
    _Atomic uint64_t used;      /* no byte from this one on has been backed */
    _Atomic uint64_t holders[]; /* a bit for each process */
};

struct limits {
    uint32_t processes, records;
};

/* The records follow it. */
struct am__range_header {
    struct limits most;
    _Atomic uint32_t processes, records; /* so far */
    _Atomic uint64_t claims;
    _Atomic uint64_t promised[]; /* by process: bytes that it is about to give pages */
};

/* Which processes are alive, as far as one operation has had to ask the kernel. */
struct liveness {
    uint64_t asked[AM_MAX_RANKS / 64], alive[AM_MAX_RANKS / 64];
};

struct extent {
    uint64_t offset, bytes;
};

static size_t holder_words(struct limits most)
{
    return (most.processes + 63) / 64;
}

static size_t record_position(struct limits most, size_t index)
{
    return sizeof(struct am__range_header) + most.processes * sizeof(uint64_t) +
           index * (sizeof(struct record) + holder_words(most) * sizeof(uint64_t));
}

static struct record *record_at(const struct am__range_table *table, size_t index)
{
    return (struct record *)((char *)table->header + record_position(table->header->most, index));
}

static struct record *record_of(const struct am__range_table *table, uint64_t range)
{
    return record_at(table, range % (1 << INDEX_BITS));
}

static enum phase phase_of(uint64_t state)
{
    return state % 4;
}

static bool change_phase(const struct am__range_table *table, struct record *record, uint64_t seen,
                         enum phase phase)
{
    uint64_t next = (seen / TICK + 1) * TICK + (uint64_t)table->process * 4 + phase;
    return atomic_compare_exchange_strong(&record->state, &seen, next);
}

/* For the process that has the record to itself. */
static void set_phase(const struct am__range_table *table, struct record *record, enum phase phase)
{
    change_phase(table, record, atomic_load(&record->state), phase);
}

static void mark_holder(const struct am__range_table *table, struct record *record, bool holds)
{
    uint64_t bit = UINT64_C(1) << table->process % 64;
    if (holds)
        atomic_fetch_or(&record->holders[table->process / 64], bit);
    else
        atomic_fetch_and(&record->holders[table->process / 64], ~bit);
}

am_status am__range_table_format(int file, int processes)
{
    /* A range is a page at least, so under a file size limit the table need not take much of it. */
    struct limits most = {
        (uint32_t)processes,
        (uint32_t)am__min(BASE_CAPACITY + CAPACITY_PER_PROCESS * (size_t)processes,
                          am__memfd_limit() / am__page_bytes())};
    AM__TRY(am__memfd_back(file, 0, record_position(most, 0)));
    void *base;
    AM__TRY(am__memfd_map(file, 0, sizeof most, &base));
    *(struct limits *)base = most;
    am__memfd_unmap(base, sizeof most);
    return AM_OK;
}

am_status am__range_table_open(struct am__range_table *table, int file)
{
    void *base;
    *table = (struct am__range_table){.file = file};
    AM__TRY(am__memfd_map(file, 0, sizeof(struct limits), &base));
    struct limits most = *(struct limits *)base;
    am__memfd_unmap(base, sizeof most);
    table->bytes = am__round_up(record_position(most, most.records), am__page_bytes());
    AM__TRY(am__memfd_map(file, 0, table->bytes, &base));
    table->header = base;
    table->process = atomic_fetch_add(&table->header->processes, 1);
    if (table->process >= most.processes)
        return am__fail(AM_ERR_MISMATCH, "more than %u processes have joined", most.processes);
    return am__memfd_lock(file, table->process, &table->anchor);
}

void am__range_table_close(struct am__range_table *table)
{
    am__memfd_unmap(table->header, table->bytes);
    am__memfd_unmap(table->anchor, 1);
    *table = (struct am__range_table){.file = -1};
}

bool am__process_is_alive(const struct am__range_table *table, uint32_t process)
{
    return process == table->process || am__memfd_is_locked(table->file, process);
}

static bool is_alive(const struct am__range_table *table, struct liveness *known, uint32_t process)
{
    uint64_t bit = UINT64_C(1) << process % 64;
    if (!(known->asked[process / 64] & bit) && am__process_is_alive(table, process))
        known->alive[process / 64] |= bit;
    known->asked[process / 64] |= bit;
    return known->alive[process / 64] & bit;
}

static bool is_held(const struct am__range_table *table, struct liveness *known,
                    const struct record *record)
{
    if (atomic_load(&record->holders[table->process / 64]) >> table->process % 64 & 1)
        return true;
    for (uint32_t word = 0; word < holder_words(table->header->most); word++)
        for (uint64_t bits = atomic_load(&record->holders[word]); bits; bits &= bits - 1)
            if (is_alive(table, known, 64 * word + (uint32_t)__builtin_ctzll(bits)))
                return true;
    return false;
}

bool am__range_exists(const struct am__range_table *table, uint64_t range)
{
    const struct record *record = record_of(table, range);
    return phase_of(atomic_load(&record->state)) == LIVE && atomic_load(&record->handle) == range;
}

/* The holders are read first, because a holder sets the pin before it lets go. */
static bool is_needed(const struct am__range_table *table, struct liveness *known,
                      const struct record *record)
{
    if (is_held(table, known, record))
        return true;
    uint64_t pinned_by = atomic_load(&record->pinned_by);
    return pinned_by && am__range_exists(table, pinned_by) &&
           is_held(table, known, record_of(table, pinned_by));
}

/* Frees a range that nobody needs, or one that a dead process had begun to claim or to clear. */
static void collect(struct am__range_table *table, struct liveness *known, struct record *record)
{
    uint64_t state = atomic_load(&record->state);
    enum phase phase = phase_of(state);
    uint32_t owner = state % TICK / 4;
    if (phase == FREE || (phase == LIVE ? is_needed(table, known, record)
                                        : owner != table->process && is_alive(table, known, owner)))
        return;
    if (!change_phase(table, record, state, phase == LIVE ? CLEARING : phase))
        return;
    /* An unfinished claim was never written to, and may lie over another range. */
    uint64_t offset = atomic_load(&record->offset);
    if (phase != CLAIMING && !am__memfd_discard(table->file, offset, atomic_load(&record->bytes)) &&
        !am__memfd_zero(table->file, offset, atomic_load(&record->used)))
        return;
    atomic_store(&record->used, 0);
    atomic_store(&record->bytes, 0);
    atomic_store(&record->pinned_by, 0);
    for (size_t word = 0; word < holder_words(table->header->most); word++)
        atomic_store(&record->holders[word], 0);
    set_phase(table, record, FREE);
}

static am_status take_record(struct am__range_table *table, uint32_t *taken)
{
    struct am__range_header *header = table->header;
    for (uint32_t index = 0; index < header->most.records; index++) {
        if (index == atomic_load(&header->records)) {
            size_t start = record_position(header->most, index);
            AM__TRY(am__memfd_back(table->file, start,
                                   record_position(header->most, index + 1) - start));
            atomic_compare_exchange_strong(&header->records, &(uint32_t){index}, index + 1);
        }
        struct record *record = record_at(table, index);
        uint64_t state = atomic_load(&record->state);
        if (phase_of(state) == FREE && change_phase(table, record, state, CLAIMING)) {
            *taken = index;
            return AM_OK;
        }
    }
    return am__fail(AM_ERR_MEMORY, "the job has %u communicators and allocations on this host",
                    header->most.records);
}

static int by_offset(const void *one, const void *other)
{
    uint64_t a = ((const struct extent *)one)->offset, b = ((const struct extent *)other)->offset;
    return (a > b) - (a < b);
}

/* First fit. */
static am_status find_gap(const struct am__range_table *table, size_t bytes, uint64_t *gap)
{
    size_t records = atomic_load(&table->header->records), count = 0;
    struct extent *used = malloc(records * sizeof *used);
    AM__CHECK_ALLOC(used);
    bool sorted = true;
    for (size_t index = 0; index < records; index++) {
        const struct record *record = record_at(table, index);
        used[count] = (struct extent){atomic_load(&record->offset), atomic_load(&record->bytes)};
        if (used[count].bytes && count++)
            sorted &= used[count - 2].offset <= used[count - 1].offset;
    }
    if (!sorted)
        qsort(used, count, sizeof *used, by_offset);
    *gap = table->bytes;
    for (size_t i = 0; i < count && used[i].offset < *gap + bytes; i++)
        *gap = am__max(*gap, used[i].offset + used[i].bytes);
    free(used);
    return AM_OK;
}

/* A claim shows its extent and then counts itself. If no other claim was counted since it began to
 * look, it has seen the extents of all that were. */
static am_status place(struct am__range_table *table, struct record *record, size_t bytes,
                       uint64_t *number)
{
    uint64_t gap;
    *number = atomic_load(&table->header->claims);
    do {
        atomic_store(&record->bytes, 0);
        AM__TRY(find_gap(table, bytes, &gap));
        atomic_store(&record->offset, gap);
        atomic_store(&record->bytes, bytes);
    } while (!atomic_compare_exchange_strong(&table->header->claims, number, *number + 1));
    return AM_OK;
}

am_status am__range_claim(struct am__range_table *table, size_t bytes, uint64_t *range)
{
    struct liveness known = {0};
    for (uint32_t index = 0; index < atomic_load(&table->header->records); index++)
        collect(table, &known, record_at(table, index));

    uint32_t index;
    uint64_t number;
    AM__TRY(take_record(table, &index));
    struct record *record = record_at(table, index);
    am_status status = place(table, record, am__round_up(bytes, am__page_bytes()), &number);
    if (status == AM_OK) {
        *range = (number + 1) << INDEX_BITS | index;
        atomic_store(&record->handle, *range);
        mark_holder(table, record, true);
    }
    set_phase(table, record, status == AM_OK ? LIVE : FREE);
    return status;
}

bool am__range_hold(struct am__range_table *table, uint64_t range)
{
    struct record *record = record_of(table, range);
    if (!am__range_exists(table, range)) /* the bit may stand for the record's next range */
        return false;
    mark_holder(table, record, true);
    /* The change makes a collector that has missed our bit fail. */
    for (uint64_t state = atomic_load(&record->state); am__range_exists(table, range);
         state = atomic_load(&record->state))
        if (change_phase(table, record, state, LIVE))
            return true;
    mark_holder(table, record, false);
    return false;
}

void am__range_release(struct am__range_table *table, uint64_t range)
{
    struct liveness known = {0};
    mark_holder(table, record_of(table, range), false);
    collect(table, &known, record_of(table, range));
    for (uint32_t index = 0; index < atomic_load(&table->header->records); index++)
        if (atomic_load(&record_at(table, index)->pinned_by) == range)
            collect(table, &known, record_at(table, index));
}

uint64_t am__range_offset(const struct am__range_table *table, uint64_t range)
{
    return atomic_load(&record_of(table, range)->offset);
}

size_t am__range_bytes(const struct am__range_table *table, uint64_t range)
{
    return atomic_load(&record_of(table, range)->bytes);
}

void am__range_pin(struct am__range_table *table, uint64_t range, uint64_t pinned_by)
{
    atomic_store(&record_of(table, range)->pinned_by, pinned_by);
}

static size_t total_promised(const struct am__range_table *table, bool by_the_living)
{
    size_t total = 0;
    for (uint32_t process = 0; process < table->header->most.processes; process++) {
        size_t bytes = atomic_load(&table->header->promised[process]);
        total += bytes && (!by_the_living || am__process_is_alive(table, process)) ? bytes : 0;
    }
    return total;
}

/* Taking more than there is would not fail, but wake the kernel's out-of-memory killer. Processes
 * take their pages side by side, so what the others are about to take counts as used. */
static am_status check_room(const struct am__range_table *table, size_t bytes)
{
    size_t room = 0, promised = 0;
    /* The first look spares the system calls that tell who is dead. */
    for (int look = 0; look < 2; look++) {
        promised = total_promised(table, look);
        room = am__memory_room(am__memfd_backed(table->file));
        if (promised <= room)
            return AM_OK;
    }
    return am__fail(AM_ERR_MEMORY,
                    "cannot reserve %zu bytes of shared memory: the memory limit of the host or "
                    "container leaves %zu",
                    bytes, room - am__min(room, promised - bytes));
}

am_status am__range_back(struct am__range_table *table, uint64_t range, size_t start, size_t bytes)
{
    _Atomic uint64_t *promised = &table->header->promised[table->process];
    uint64_t offset = am__range_offset(table, range) + start;
    atomic_fetch_add(promised, bytes);
    am_status status = check_room(table, bytes);
    /* Where holes cannot be punched, zeroing takes pages, and so must not go further. */
    _Atomic uint64_t *used = &record_of(table, range)->used;
    for (uint64_t seen = atomic_load(used);
         status == AM_OK && seen < start + bytes &&
         !atomic_compare_exchange_weak(used, &seen, start + bytes);)
        continue;
    /* In steps: a signal undoes the whole of an interrupted call, and a step counts twice while it
     * is both promised and taken. */
    while (bytes && status == AM_OK) {
        size_t step = am__min(bytes, BACKING_STEP);
        status = am__memfd_back(table->file, offset, step);
        atomic_fetch_sub(promised, step);
        offset += step;
        bytes -= step;
    }
    atomic_fetch_sub(promised, bytes);
    return status;
}
