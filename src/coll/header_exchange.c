#include "coll/header_exchange.h"

#include "coll/spanning.h"

struct am__header *am__header_slot(struct am__engine *all)
{
    return all->spanning ? am__batch_first(&all->spanning->meeting.held)
                         : am__reserve(all->link, AM__HEADERS, AM__EVERYONE);
}

void am__open_round(struct am__engine *all, size_t bytes)
{
    if (all->spanning) {
        am__open_meeting(all, bytes);
        return;
    }
    all->peers[all->args.rank].header = am__header_slot(all);
    am__publish(all->link, AM__HEADERS, AM__EVERYONE, bytes);
}

bool am__hear_headers(struct am__engine *all)
{
    if (all->spanning)
        return am__step_meeting(all);
    int before = all->heard;
    for (; all->heard < all->args.size; all->heard++) {
        if (all->heard == all->args.rank)
            continue;
        const void *header = am__peek(all->link, AM__HEADERS, all->heard);
        if (!header)
            break;
        all->peers[all->heard].header = header;
        am__release(all->link, AM__HEADERS, all->heard);
    }
    return all->heard > before;
}
