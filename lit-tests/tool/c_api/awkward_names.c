#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "awkward.h"

#define API(name) het__1_a__b___c___##name

int main(void) {
    const int32_t x[] = {1000};
    int32_t sum = 0;
    API(int) record;
    memset(&record, 0, sizeof record);
    record.class_ = 1;
    record.gru00f6u00dfe = 10;
    assert(API(free_)(&record, 100, x, 1, 10000, &sum) == 0 && sum == 11111);
    assert(API(u548c)(2, 3, &sum) == 0 && sum == 5);
    assert(API(error_)() == 0);
    return 0;
}
