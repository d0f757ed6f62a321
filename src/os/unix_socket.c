#include "os/unix_socket.h"

#include <errno.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "os/descriptor.h"
#include "util/hash.h"

union control {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

/* The name leaves out the wire version, so that different versions meet and can say so. */
static socklen_t address_of(struct sockaddr_un *address, const char *name)
{
    uint64_t hash = 0;
    while (*name)
        hash = am__fold(hash, (unsigned char)*name++);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1,
                          "allmesh-%u-%016" PRIx64, (unsigned)geteuid(), hash);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

void am__unix_close(int socket)
{
    int cause = errno;
    if (socket >= 0)
        close(socket);
    errno = cause;
}

static struct ucred peer_of(int socket)
{
    struct ucred peer = {.uid = (uid_t)-1};
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer;
}

static int keep_if_own_user(int socket)
{
    if (socket < 0 || peer_of(socket).uid == geteuid())
        return socket;
    close(socket);
    errno = ENOTUNIQ;
    return -1;
}

static int open_socket(const char *name, bool listening)
{
    struct sockaddr_un address;
    socklen_t length = address_of(&address, name);
    int result = am__avoid_standard_streams(
        socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (result < 0)
        return -1;
    if (listening ? bind(result, (struct sockaddr *)&address, length) == 0 &&
                        listen(result, SOMAXCONN) == 0
                  : connect(result, (struct sockaddr *)&address, length) == 0)
        return result;
    am__unix_close(result);
    return -1;
}

int am__unix_listen(const char *name)
{
    return open_socket(name, true);
}

int am__unix_connect(const char *name)
{
    return keep_if_own_user(open_socket(name, false));
}

int am__unix_accept(int listener)
{
    return keep_if_own_user(
        am__avoid_standard_streams(accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)));
}

bool am__unix_is_listening(const char *name)
{
    int socket = am__unix_connect(name);
    am__unix_close(socket);
    return socket >= 0;
}

int am__unix_peer_pid(int socket)
{
    return peer_of(socket).pid;
}

bool am__unix_send(int socket, const void *packet, size_t bytes, int descriptor)
{
    union control control;
    struct iovec body = {(void *)packet, bytes};
    struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1};
    if (descriptor >= 0) {
        memset(&control, 0, sizeof control);
        control.header.cmsg_len = CMSG_LEN(sizeof descriptor);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.space + CMSG_LEN(0), &descriptor, sizeof descriptor);
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    return sendmsg(socket, &message, MSG_NOSIGNAL) == (ssize_t)bytes;
}

ssize_t am__unix_receive(int socket, void *packet, size_t bytes, int *descriptor)
{
    union control control = {0};
    struct iovec body = {packet, bytes};
    struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1};
    if (descriptor) {
        *descriptor = -1;
        message.msg_control = &control;
        message.msg_controllen = CMSG_LEN(sizeof *descriptor);
    }
    ssize_t received = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    if (received > 0 && descriptor && CMSG_FIRSTHDR(&message) &&
        control.header.cmsg_type == SCM_RIGHTS) {
        memcpy(descriptor, control.space + CMSG_LEN(0), sizeof *descriptor);
        *descriptor = am__avoid_standard_streams(*descriptor);
    }
    return received;
}
