/* Reads "x y" on each line, and prints the filtered position. tracker_in_c.py builds and runs it. */
#include <stdio.h>

#include "tracker.h"

int main(void) {
    static tracker_scratch scratch;
    double mean[4] = {0}, covariance[16] = {0}, reading[2];
    for (int k = 0; k < 4; k++) covariance[4 * k + k] = 100;

    while (scanf("%lf %lf", &reading[0], &reading[1]) == 2) {
        if (tracker(&scratch, mean, covariance, reading, mean, covariance) != 0) {
            fprintf(stderr, "%s\n", tracker_message(&scratch));
            return 1;
        }
        printf("%.17g %.17g\n", mean[0], mean[1]);
    }
    return 0;
}
