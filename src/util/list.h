/* Circular lists whose nodes lie inside their items. A node that is in no list points to itself. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct am__node {
    struct am__node *next, *previous;
};

#define AM__ITEM(node, type, field) ((type *)((char *)(node)-offsetof(type, field)))

/* The body may remove the node at hand, but no other. */
#define AM__EACH(node, list)                                                               \
    for (struct am__node * (node) = (list)->next, *after = (node)->next; (node) != (list); \
         (node) = after, after = (node)->next)

static inline void am__list_init(struct am__node *list)
{
    list->next = list->previous = list;
}

static inline bool am__list_empty(const struct am__node *list)
{
    return list->next == list;
}

static inline void am__list_append(struct am__node *list, struct am__node *node)
{
    *node = (struct am__node){list, list->previous};
    list->previous->next = node;
    list->previous = node;
}

static inline void am__list_remove(struct am__node *node)
{
    node->previous->next = node->next;
    node->next->previous = node->previous;
    am__list_init(node);
}
