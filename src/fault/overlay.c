#include "fault/overlay.h"

#include "fault/consensus.h"
#include "os/clock.h"

/* The two nearest neighbours on each side keep the ring whole, and are sought all the way round.
 * Farther ones only shorten the way, and are not worth many dials to ranks that may have left. */
enum { RING_DISTANCE = 2, FARTHER_CANDIDATES = 4 };

bool am__is_absent(const struct am__link *link, int rank)
{
    struct am__network *network = link->remote->network;
    return am__has_left(link, rank) || atomic_load(&link->members[rank].state) & AM__EXITED ||
           network->ops->is_lost(network, link->remote->peers[rank].process);
}

void am__monitor_rank(const struct am__link *link, int rank, bool again)
{
    struct am__network *network = link->remote->network;
    network->ops->monitor(network, link->remote->peers[rank].process, again);
}

static void find_neighbours(struct am__link *link)
{
    struct am__gossip *gossip = link->remote->gossip;
    struct am__rank_set chosen = {0};
    gossip->neighbour_count = 0;
    for (int distance = 1; distance < link->size; distance *= 2) {
        int end = distance <= RING_DISTANCE ? link->size : distance + FARTHER_CANDIDATES;
        for (int direction = -1; direction <= 1; direction += 2) {
            for (int places = distance; places < end && places < link->size; places++) {
                int rank = (link->rank + direction * places + link->size) % link->size;
                bool is_taken = am__has_rank(&chosen, rank);
                if (am__is_absent(link, rank) || (is_taken && distance <= RING_DISTANCE))
                    continue;
                if (!is_taken)
                    gossip->neighbours[gossip->neighbour_count++] = rank;
                am__add_rank(&chosen, rank);
                break;
            }
        }
    }
}

static void send_hello(const struct am__link *link, int rank)
{
    struct am__control_message hello = {
        AM__HELLO, .all_registered = atomic_load(&link->remote->gossip->all_registered)};
    am__send_to(link, rank, &hello);
}

/* Of two neighbours the lower dials, which saves a second socket. The hello is for news that came
 * before this link was there to take it. */
void am__start_overlay(struct am__link *link)
{
    struct am__gossip *gossip = link->remote->gossip;
    find_neighbours(link);
    for (int i = 0; i < gossip->neighbour_count; i++) {
        int rank = gossip->neighbours[i];
        send_hello(link, rank);
        if (link->remote->peers[rank].process > link->remote->peers[link->rank].process)
            am__monitor_rank(link, rank, false);
    }
}

void am__repair_overlay(struct am__link *link)
{
    struct am__gossip *gossip = link->remote->gossip;
    struct am__rank_set before = {0};
    gossip->repair_at = AM__NEVER;
    if (am__has_left(link, link->rank))
        return;
    for (int i = 0; i < gossip->neighbour_count; i++)
        am__add_rank(&before, gossip->neighbours[i]);
    find_neighbours(link);
    for (int i = 0; i < gossip->neighbour_count; i++) {
        int rank = gossip->neighbours[i];
        if (!am__has_rank(&before, rank)) {
            send_hello(link, rank);
            am__send_news(link, rank);
        }
        am__monitor_rank(link, rank, false);
    }
}

void am__repair_overlay_by(struct am__link *link, int64_t time)
{
    struct am__gossip *gossip = link->remote->gossip;
    gossip->repair_at = time < gossip->repair_at ? time : gossip->repair_at;
}

void am__rank_connected(struct am__link *link, int rank)
{
    struct am__gossip *gossip = link->remote->gossip;
    send_hello(link, rank);
    if (am__has_rank(&gossip->cut, rank)) {
        am__remove_rank(&gossip->cut, rank);
        am__repair_overlay_by(link, 0);
        am__send_vote(link);
    }
}
