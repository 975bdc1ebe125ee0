/*
 * Sums 1 to 1,000,000 over all ranks. Each rank then writes "PID DEVICES" to rank.N, and stays
 * until the file "finish" exists. With an argument, the last rank aborts with that code.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void describe(int rank)
{
	const char *devices = getenv("CUDA_VISIBLE_DEVICES");
	char name[32];
	FILE *file;

	snprintf(name, sizeof name, "rank.%d", rank);
	file = fopen(name, "w");
	if (!file || fprintf(file, "%d %s\n", (int)getpid(), devices ? devices : "") < 0 || fclose(file))
		MPI_Abort(MPI_COMM_WORLD, 1);
}

int main(int argc, char **argv)
{
	long long part = 0, total = 0;
	int rank, size;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	if (argc > 1 && rank == size - 1)
		MPI_Abort(MPI_COMM_WORLD, atoi(argv[1]));

	for (int n = 1 + rank; n <= 1000000; n += size)
		part += n;
	MPI_Reduce(&part, &total, 1, MPI_LONG_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
	if (rank == 0)
		printf("%d ranks: %lld\n", size, total);

	describe(rank);
	while (access("finish", F_OK) != 0)
		usleep(50000);
	MPI_Finalize();
	return 0;
}
