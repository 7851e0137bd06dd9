/* Preloaded into a node's processes, this sets their wall clock back by two minutes.
 * Linux's time namespaces leave the wall clock alone, and libfaketime breaks Python's time.sleep. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

enum { LATE_S = 120 };

int clock_gettime(clockid_t clock, struct timespec *now) {
    int failed = syscall(SYS_clock_gettime, clock, now);
    if (!failed && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE)) now->tv_sec -= LATE_S;
    return failed;
}

int gettimeofday(struct timeval *restrict out, void *restrict zone) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    *out = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
    return 0;
}

time_t time(time_t *out) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return out ? *out = now.tv_sec : now.tv_sec;
}

/* A deadline on the wall clock must be moved forward again. It is far larger than one on the monotonic clock. */
int pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex, const struct timespec *deadline) {
    int on_wall = deadline->tv_sec > 1000000000;
    struct timespec moved = {deadline->tv_sec + (on_wall ? LATE_S : 0), deadline->tv_nsec};
    return pthread_cond_clockwait(condition, mutex, on_wall ? CLOCK_REALTIME : CLOCK_MONOTONIC, &moved);
}
