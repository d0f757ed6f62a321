/* From GPU to GPU with no NCCL: members read each other's memory, and events order their streams.
 *
 * A stream waits for the record that an event holds when the wait is enqueued, so members meet on
 * the host in between. That waits for no GPU, and no kernel ever waits for another. */
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "device/cuda/lane.h"

/* What others use of a member. Those in its process hold it, and the last of them frees it. */
struct window {
    _Atomic int holders;
    bool stays;
    char *memory;
    cudaEvent_t events[2]; /* in turn: a wait for one is enqueued before it is recorded again */
};

struct card {
    uint64_t process[2]; /* a pid alone may recur on another host, and a nonce in a fork */
    int index;
    bool exported;
    struct window *window;
    cudaIpcMemHandle_t memory;
    cudaIpcEventHandle_t events[2];
};

struct way {
    unsigned meetings;
    bool spans_processes;
    struct view {
        struct window *held; /* NULL in another process */
        char *memory;
        cudaEvent_t events[2];
    } members[AM__MOST_MEMBERS];
    struct card cards[AM__MOST_MEMBERS];
};

static uint64_t nonce;

__attribute__((constructor)) static void draw_nonce(void)
{
    if (getentropy(&nonce, sizeof nonce) != 0)
        nonce = (uintptr_t)&nonce;
}

static bool in_one_process(const struct card *one, const struct card *other)
{
    return memcmp(one->process, other->process, sizeof one->process) == 0;
}

static const char *open_window(struct lane *lane, struct way *way, struct card *card)
{
    struct window *window = way->members[lane->crew.own].held = calloc(1, sizeof *window);
    if (!window)
        return "out of memory";
    window->holders = 1;
    window->memory = lane->scratch;
    *card = (struct card){{nonce, (uint64_t)getpid()}, .index = lane->crew.index};
    TRY(show_cards(lane, card, way->cards, sizeof *card));
    int neighbours = 0;
    for (int member = 0; member < lane->crew.size; member++)
        neighbours += in_one_process(&way->cards[member], card);
    way->spans_processes = neighbours < lane->crew.size;
    /* Counted before they learn of it, as this member may fail and let go at any time. */
    window->holders = neighbours;
    card->window = window;

    unsigned flags = cudaEventDisableTiming | (way->spans_processes ? cudaEventInterprocess : 0);
    card->exported =
        !way->spans_processes || !CUDA(cudaIpcGetMemHandle, &card->memory, window->memory);
    for (int i = 0; i < 2 && card->exported; i++)
        card->exported = !CUDA(cudaEventCreateWithFlags, &window->events[i], flags) &&
                         !(way->spans_processes &&
                           CUDA(cudaIpcGetEventHandle, &card->events[i], window->events[i]));
    return show_cards(lane, card, way->cards, sizeof *card);
}

static const char *enable_access(int index, int other)
{
    int possible;
    if (index == other)
        return NULL;
    TRY(CUDA(cudaDeviceCanAccessPeer, &possible, index, other));
    if (!possible)
        return complain("GPU %d cannot access GPU %d", index, other);
    cudaError_t error = cudaDeviceEnablePeerAccess(other, 0);
    const char *why = cuda_complaint("cudaDeviceEnablePeerAccess", error);
    return error == cudaErrorPeerAccessAlreadyEnabled ? NULL : why;
}

static const char *look_into(struct lane *lane, int member)
{
    struct way *way = lane->way;
    const struct card *card = &way->cards[member], *own = &way->cards[lane->crew.own];
    struct view *view = &way->members[member];
    view->held = in_one_process(card, own) ? card->window : NULL;
    if (!card->exported)
        return "a rank cannot share its GPU's memory and events";
    if (view->held) {
        *view = (struct view){
            card->window, card->window->memory, {card->window->events[0], card->window->events[1]}};
        return enable_access(own->index, card->index);
    }
    TRY(CUDA(cudaIpcOpenMemHandle, (void **)&view->memory, card->memory,
             cudaIpcMemLazyEnablePeerAccess));
    TRY(CUDA(cudaIpcOpenEventHandle, &view->events[0], card->events[0]));
    return CUDA(cudaIpcOpenEventHandle, &view->events[1], card->events[1]);
}

static const char *let_go(struct window *window)
{
    if (!window || --window->holders)
        return NULL;
    const char *why = window->stays ? NULL : CUDA(cudaFree, window->memory);
    for (int i = 0; i < 2 && !window->stays; i++)
        keep(&why, window->events[i] ? CUDA(cudaEventDestroy, window->events[i]) : NULL);
    free(window);
    return why;
}

static const char *close_peer(struct lane *lane)
{
    struct way *way = lane->way;
    const char *why = NULL;
    if (!way)
        return NULL;
    for (const struct view *view = way->members; view < way->members + lane->crew.size; view++) {
        keep(&why, !view->held && view->memory ? CUDA(cudaIpcCloseMemHandle, view->memory) : NULL);
        for (int i = 0; i < 2 && !view->held; i++)
            keep(&why, view->events[i] ? CUDA(cudaEventDestroy, view->events[i]) : NULL);
    }
    struct window *own = way->members[lane->crew.own].held;
    lane->scratch = own ? NULL : lane->scratch;
    /* CUDA forbids freeing what another process has open. Without its word, it all stays. */
    char farewells[2][AM__MOST_MEMBERS] = {0};
    if (own && way->spans_processes &&
        lane->crew.swap(lane->crew.context, farewells[0], farewells[1], 1, true))
        own->stays = true;
    for (int member = 0; member < lane->crew.size; member++)
        keep(&why, let_go(way->members[member].held));
    return why;
}

static const char *open_peer(struct lane *lane, const char **refusal)
{
    struct card card;
    struct way *way = lane->way = calloc(1, sizeof *way);
    if (!way)
        return "out of memory";
    TRY(open_window(lane, way, &card));
    bool on_one_gpu = !way->spans_processes;
    for (int member = 0; member < lane->crew.size; member++) {
        keep(refusal, look_into(lane, member));
        on_one_gpu &= way->cards[member].index == card.index;
    }
    /* Peer access does not reach memory from pools, so the program's own is read on its GPU only.
     */
    lane->offers_anywhere = lane->shares_memory = on_one_gpu;
    bool all_can = !*refusal;
    TRY(ask_all(lane, &all_can));
    if (all_can)
        return NULL;
    *refusal = *refusal ? *refusal : "another rank cannot reach all GPUs";
    return close_peer(lane);
}

struct ticket {
    const char *address; /* if members share memory, */
    uint64_t offset;     /* and else the place in the window */
    uint64_t more;
};

static const char *meet(struct lane *lane, const struct ticket *given, struct ticket *taken)
{
    struct way *way = lane->way;
    unsigned turn = way->meetings++ % 2;
    TRY(CUDA(cudaEventRecord, way->members[lane->crew.own].events[turn], lane->stream));
    TRY(lane->crew.swap(lane->crew.context, given, taken, sizeof *given, false));
    for (int member = 0; member < lane->crew.size; member++)
        if (member != lane->crew.own)
            TRY(CUDA(cudaStreamWaitEvent, lane->stream, way->members[member].events[turn], 0));
    return NULL;
}

static const char *trade_peer(struct lane *lane, bool alike, bool *more)
{
    (void)alike;
    const struct way *way = lane->way;
    struct ticket given[AM__MOST_MEMBERS], taken[AM__MOST_MEMBERS];
    for (int member = 0; member < lane->crew.size; member++) {
        const char *offer = lane->deals[member].offer;
        given[member] = (struct ticket){offer, (uintptr_t)offer - (uintptr_t)lane->scratch, *more};
    }
    TRY(meet(lane, given, taken));
    for (int member = 0; member < lane->crew.size; member++) {
        struct deal *deal = &lane->deals[member];
        if (member != lane->crew.own && deal->wanted)
            deal->found = lane->shares_memory ? taken[member].address
                                              : way->members[member].memory + taken[member].offset;
        *more |= taken[member].more;
    }
    return NULL;
}

static const char *release_peer(struct lane *lane)
{
    static const struct ticket none[AM__MOST_MEMBERS];
    struct ticket taken[AM__MOST_MEMBERS];
    return meet(lane, none, taken);
}

const struct transport peer_transport = {"peer", open_peer, trade_peer, release_peer,
                                         .close = close_peer};
