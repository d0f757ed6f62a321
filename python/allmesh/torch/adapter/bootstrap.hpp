// Bootstrap through PyTorch's store, which serves as the all-gather of am_comm_init.
//
// A store outlives its groups, and torchrun's outlives crashed processes, so any fixed key may be
// stale. The ranks' infos therefore go under a prefix that rank 0 draws for this attempt. Each
// other rank asks for it with a random nonce of its own, and so can get no earlier attempt's
// answer.
#pragma once

#include <numeric>
#include <random>
#include <thread>

#include <torch/csrc/distributed/c10d/Store.hpp>

#include "group.hpp"
#include "parallel_for.hpp"
#include "traits.hpp"

namespace allmesh
{

inline std::string draw_nonce()
{
    std::random_device random;
    return c10::str(random(), "-", random(), "-", random(), "-", random());
}

// Where a process group lies in its job.
struct Lineage {
    std::shared_ptr<Group> parent; // if that is allmesh's too
    std::vector<int> ranks;        // in the parent, or else in the job; empty for the whole job
    std::string name;
};

class StoreBootstrap
{
  public:
    StoreBootstrap(c10d::Store &store, int rank, int size, std::chrono::milliseconds timeout)
        : store(store), rank(rank), size(size), timeout(timeout)
    {
    }

    std::shared_ptr<Group> join(const Traits &traits, const Lineage &lineage = {})
    {
        names = {lineage.ranks, lineage.name};
        if (lineage.parent && !lineage.parent->names.in_job.empty())
            for (int &number : names.in_job)
                number = lineage.parent->names.in_job.at(number);
        auto join_within = [&](am_comm *parent) {
            return join_comm(traits, parent, lineage.ranks);
        };
        am_comm *comm =
            lineage.parent ? lineage.parent->handle.use(join_within) : join_within(nullptr);
        am_comm_set_name(comm, lineage.name.c_str());
        std::shared_ptr<Group> group = Group::create(comm, traits);
        group->names = names;
        group->handle.shares_trace = lineage.parent != nullptr;
        return group;
    }

  private:
    am_comm *join_comm(const Traits &traits, am_comm *parent, const std::vector<int> &parent_ranks)
    {
        am_options options = {.struct_size = sizeof options,
                              .rank = rank,
                              .size = size,
                              .timeout = traits.seconds_of(timeout),
                              .progress_thread = true,
                              .all_gather = gather,
                              .context = this};
        options.interface = traits.interface.empty() ? nullptr : traits.interface.c_str();
        options.parent_ranks = parent_ranks.empty() ? nullptr : parent_ranks.data();
        options.parent = parent;
        CpuUse own;
        std::vector<CpuUse> uses(size, own);
        if (gather(&own, uses.data(), sizeof own, this) != 0) {
            erase_keys(false);
            fail(failure);
        }
        lend_threads(options, uses);
        am_comm *comm;
        am_status status = am_comm_init(&options, &comm);
        if (status != AM_OK && failure.empty())
            fail(am_error(nullptr)); // the keys stay, as they may tell other ranks why
        // After the barrier, the secret is no longer in the store.
        erase_keys(status == AM_OK);
        if (status != AM_OK)
            fail(failure);
        if (am_barrier(comm) == AM_OK)
            return comm;
        failure = am_error(comm);
        am_comm_destroy(comm);
        fail(failure);
    }

    c10d::Store &store;
    const int rank, size;
    const std::chrono::milliseconds timeout;
    RankNames names;
    int rounds = 0;
    std::string failure;
    std::string prefix;
    std::vector<std::string> written; // keys of infos and answers

    static std::string request_key(int owner)
    {
        return c10::str("allmesh/2/request/", owner);
    }

    static std::string answer_key(const std::string &nonce)
    {
        return "allmesh/2/answer/" + nonce;
    }

    std::string info_key(int round, int owner) const
    {
        return c10::str("allmesh/2/", prefix, "/", round, "/", owner);
    }

    void write(const std::string &key, const std::string &value)
    {
        written.push_back(key);
        store.set(key, value);
    }

    void fail_if_any(const std::vector<int> &absent) const
    {
        std::vector<std::string> named;
        std::ranges::transform(absent, std::back_inserter(named), names);
        TORCH_CHECK(absent.empty(), "waited ", to_seconds(timeout), " s for ",
                    c10::Join(", ", named));
    }

    std::string request_prefix()
    {
        std::string nonce = draw_nonce();
        store.set(request_key(rank), nonce);
        await({answer_key(nonce)});
        return store.get_to_str(answer_key(nonce));
    }

    // Gives whether the rank has taken an answer. Until then its request may be a stale one.
    bool answer(int peer, std::string &answered)
    {
        if (!answered.empty() && store.check({info_key(0, peer)}))
            return true;
        if (!store.check({request_key(peer)}))
            return false;
        std::string nonce = store.get_to_str(request_key(peer));
        if (std::exchange(answered, nonce) != nonce)
            write(answer_key(nonce), prefix);
        return false;
    }

    // It polls, as a store cannot wait for a key to change.
    void answer_requests()
    {
        using namespace std::chrono_literals;
        std::vector<std::string> answered(size);
        std::vector<int> absent(size - 1);
        std::iota(absent.begin(), absent.end(), 1);
        Clock::time_point start = Clock::now(), deadline = in_seconds(to_seconds(timeout));
        while (!absent.empty() && Clock::now() < deadline) {
            std::this_thread::sleep_for(
                std::min<Clock::duration>((Clock::now() - start) / 16, 50ms));
            std::erase_if(absent, [&](int peer) { return answer(peer, answered[peer]); });
        }
        fail_if_any(absent);
    }

    // One key of each rank, from rank 0 on.
    void await(const std::vector<std::string> &keys)
    {
        try {
            store.wait(keys, timeout);
        } catch (const std::exception &) {
            std::vector<int> absent;
            for (int peer = 0; peer < std::ssize(keys); peer++)
                if (!store.check({keys[peer]}))
                    absent.push_back(peer);
            fail_if_any(absent);
            throw;
        }
    }

    void all_gather(const uint8_t *info, uint8_t *infos, size_t bytes)
    {
        int round = rounds++;
        if (round == 0)
            prefix = rank == 0 ? draw_nonce() : request_prefix();
        std::vector<std::string> keys;
        for (int peer = 0; peer < size; peer++)
            keys.push_back(info_key(round, peer));
        write(keys[rank], std::string(info, info + bytes));
        if (round == 0 && rank == 0)
            answer_requests();
        await(keys);
        for (const std::vector<uint8_t> &theirs : store.multiGet(keys)) {
            TORCH_CHECK(theirs.size() == bytes, "a rank has another version of allmesh");
            infos = std::ranges::copy(theirs, infos).out;
        }
    }

    static int gather(const void *in, void *out, size_t bytes, void *context)
    {
        auto *self = static_cast<StoreBootstrap *>(context);
        try {
            self->all_gather(static_cast<const uint8_t *>(in), static_cast<uint8_t *>(out), bytes);
            return 0;
        } catch (const std::exception &error) {
            self->failure = c10::str("joining as ", self->names(self->rank), " of ", self->size,
                                     ": ", message_of(error));
            return 1;
        }
    }

    // After a failure the request stays, as rank 0 may be about to read it.
    void erase_keys(bool joined)
    {
        try {
            for (const std::string &key : written)
                store.deleteKey(key);
            if (joined && rank != 0)
                store.deleteKey(request_key(rank));
        } catch (const std::exception &) { // not every store can
        }
    }
};

} // namespace allmesh
