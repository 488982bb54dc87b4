/* `klock_exporter report` and `why`: they trace for a while, then print one answer. */
#pragma once

/* argv[0] is the command. Returns the exit status. Call it before starting any thread. */
int report_main(int argc, char **argv);
