#include "support/pool.h"

#include "reduce/float_mode.h"
#include "support/check.h"
#include "support/rng.h"

#ifdef __x86_64__
enum { WORKERS_FLOAT_MODE = 0xDFC0 };
#else
enum { WORKERS_FLOAT_MODE = 0x1400000 };
#endif

enum { MOST_PIECES = 64 };

static void *serve(void *subject)
{
    struct pool *pool = subject;
    set_float_mode(WORKERS_FLOAT_MODE);
    pthread_mutex_lock(&pool->lock);
    while (!pool->stopping) {
        if (pool->next == pool->count) {
            pthread_cond_wait(&pool->changed, &pool->lock);
            continue;
        }
        int index = pool->next++;
        pthread_mutex_unlock(&pool->lock);
        pool->piece(index, pool->work);
        CHECK_EQUAL(float_mode() & ~(uint64_t)FLOAT_STATUS_FLAGS, WORKERS_FLOAT_MODE);
        pthread_mutex_lock(&pool->lock);
        if (--pool->unfinished == 0)
            pthread_cond_broadcast(&pool->changed);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

void pool_start(struct pool *pool)
{
    *pool = (struct pool){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    for (int i = 0; i < POOL_WORKERS; i++)
        CHECK(pthread_create(&pool->workers[i], NULL, serve, pool) == 0);
}

void pool_stop(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
    for (int i = 0; i < POOL_WORKERS; i++)
        pthread_join(pool->workers[i], NULL);
}

void pool_parallel_for(int count, am_piece_function *piece, void *work, void *context)
{
    struct pool *pool = context;
    pthread_mutex_lock(&pool->lock);
    if (pool->piece) {
        pthread_mutex_unlock(&pool->lock);
        while (count--)
            piece(count, work);
        return;
    }
    pool->piece = piece;
    pool->work = work;
    pool->count = count;
    pool->next = 1;
    pool->unfinished = count - 1;
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
    piece(0, work);
    pthread_mutex_lock(&pool->lock);
    while (pool->unfinished)
        pthread_cond_wait(&pool->changed, &pool->lock);
    pool->piece = NULL;
    pthread_mutex_unlock(&pool->lock);
}

void shuffled_parallel_for(int count, am_piece_function *piece, void *work, void *context)
{
    int left[MOST_PIECES];
    CHECK(count >= 2 && count <= MOST_PIECES);
    for (int i = 0; i < count; i++)
        left[i] = i;
    while (count) {
        int place = random_below(context, count);
        piece(left[place], work);
        left[place] = left[--count];
    }
}
