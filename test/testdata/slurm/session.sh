#!/bin/sh
# A user's session, whose transcript is the same on Basalt and on Slurm. session.out was recorded on Slurm 22.05.8,
# with one node, host1, of 8 CPUs, and the partitions bench (the default) and volta (with a limit of two days).
# To record it again, run this in an empty directory of such a cluster.
# shellcheck disable=SC2016 # eval expands the lines
me=$(id -un) job=none
export LC_ALL=C

# The IDs, the user and the directory differ between runs.
show() {
	printf '$ %s\n' "$1"
	eval "$1" >.out 2>"$2"
	code=$?
	case $1 in sbatch*) [ ! -s .out ] || job=$(tr -dc 0-9 <.out) ;; esac
	cat .out .err | sed -e "s|$PWD|DIR|g" -e "s/ \{0,\}\b\($me\|$(printf %.8s "$me")\)\b/ USER/g" -e "s/ *\b$job\(\b\|_\)/ ID\1/g" -e 's/^ *ID/ID/'
	: >.err
	echo "[$code]"
}
run() { show "$1" /dev/null; }
loud() { show "$1" .err; } # the error output is the same too
settle() { while [ -n "$(squeue -h)" ]; do sleep 0.05; done; }
: >.err

# Job IDs must not look like any other number in the output.
while [ "$(sbatch --parsable -H -J spacer --wrap true)" -lt 100 ]; do :; done
scancel -n spacer
settle

echo '== Bad options'
for options in --bogus -Y -t '-t x' '-t 1:2:3:4' --mem=x '-p none' '-n 0' '-c x' '-a 5-1' '-a x' '-d foo' --gres=foo:1 '--mem=1 --mem-per-cpu=1' \
	--me=1 --hold=1 --begin=never --open-mode=x --mail-type=x argument; do
	run "sbatch --wrap true $options"
done
printf 'true\n' >plain
printf '#!/bin/sh\n#SBATCH --bogus\n' >bogus
printf '#!/bin/sh\n#SBATCH -J a b\n' >stray
: >empty
for script in missing plain empty bogus stray; do run "sbatch $script"; done
for line in srun 'srun --bogus' 'srun -p none true' 'squeue --bogus' 'squeue -j x' 'squeue -t foo' 'squeue -j 9998,9999' 'squeue -p none' \
	'sinfo --bogus' 'sinfo -p none' 'scancel x' 'scancel -s FOO 1' 'scancel --bogus'; do
	run "$line"
done
for line in 'squeue -j 9999' scancel 'scancel 9999' 'scancel -s USR1 9999' 'scancel -n none' 'sbatch --wrap true x'; do loud "$line"; done

echo '== An idle cluster'
for options in '' -s -N -R -h '-p volta' '-t idle' '-t alloc' '-o "%P|%R|%a|%l|%D|%t|%T|%N|%n|%c|%C|%F|%A|%E|%G|%f"' '-O partition,nodes:.7,statelong'; do
	run "sinfo $options"
done
run 'sinfo -l | sed 1d'
run 'scontrol show hostnames "gpu[08-10,15],login"'

echo '== Limits and sizes'
for options in '-t 90' '-t 5:30' '-t 1:30:00' '-t 2-3' '-t 1-2:03' '-t 0-0:0:01' '-t 0' --time=UNLIMITED --mem=100 --mem=2G --mem=1500K --mem-per-cpu=512M \
	'-n2 -c3 -N1' '-N1 --ntasks-per-node=4' '--part volta -t1' '-Jname -A proj --comment "a b"' '-J "a[1-3]"'; do
	run "sbatch --parsable -H $options --wrap true"
	run 'squeue -h -j $job -o "%j|%P|%l|%L|%m|%C|%k|%t|%r"'
done
run 'scancel -t PD -u $me'
settle

echo '== Listings'
run 'sbatch -H -J averylongjobname -t 90 --wrap true'
run squeue
run 'squeue -l | sed 1d'
run 'squeue --start'
run 'squeue --me -O jobid,name:5,state:.10,partition,timeused,numcpus,reason,arraytaskid,timelimit'
run 'squeue -o "%i|%A|%F|%K|%T|%D|%M|%N|%R|%S|%e|%Z|%b|%B|%5j|%.20j"'
run 'squeue -t R'
run 'squeue -h -n other,averylongjobname -o %j'
held=$job
run 'sbatch -d afterok:$held --wrap true'
run 'squeue -h -j $job -o %R'
run 'sbatch -b now+1hour --wrap true'
run 'squeue -h -j $job -o %R'
run 'sbatch -H -a 0-5%2 --wrap true'
run 'squeue -h -j $job -o "%i %K"'
run 'scancel ${job}_0 "${job}_[3-4]"'
run 'squeue -h -r -j $job -o "%i %K"'
run 'scancel -u $me'
settle
run 'sbatch -c2 --wrap ": >started; sleep 600"'
until [ -e started ]; do sleep 0.05; done
run 'squeue -o "%i %t %T %R %N %B %D %C %r"'
run 'sinfo -o "%P %t %T %C"'
loud 'scancel $job'
settle

echo '== Batch jobs'
cat >variables <<'END'
#!/bin/sh
#SBATCH -p volta -J first   # the command line wins

# a comment
#SBATCH --ntasks=2 --cpus-per-task=2
#SBATCH --mem-per-cpu=10 --comment="two words"
printf '<%s>' "$@"; echo; pwd
#SBATCH -J late
for name in JOB_NAME JOB_PARTITION JOB_NODELIST NODELIST JOB_NUM_NODES NNODES NTASKS NPROCS CPUS_PER_TASK CPUS_ON_NODE JOB_CPUS_PER_NODE TASKS_PER_NODE \
	MEM_PER_CPU MEM_PER_NODE SUBMIT_DIR PROCID LOCALID NODEID GTIDS JOB_USER STEP_ID \
	ARRAY_JOB_ID ARRAY_TASK_ID ARRAY_TASK_COUNT ARRAY_TASK_MIN ARRAY_TASK_MAX ARRAY_TASK_STEP; do
	echo "$name=$(printenv SLURM_$name)"
done
echo "$SLURMD_NODENAME" >&2
END
run 'sbatch -W -J second variables "a b" "\$HOME" "*" -n'
run 'cat slurm-$job.out'
mkdir sub
run 'sbatch -W -a 0-6:3 --mem-per-cpu=64 -D sub variables'
run 'ls sub'
run 'cat sub/slurm-${job}_0.out'
run 'sbatch -W -J n -o "%x-%N-%%-%n%t-%s.o" -e "%x-%A.e" --wrap "echo out; echo err >&2; exit 4"'
run 'cat n-host1-%-00-batch.o n-$job.e'
run 'sbatch -W -a 7 -o "pad-%3a" --wrap "echo new"'
run 'sbatch -W -o pad-007 --open-mode=append --wrap "echo more"'
run 'cat pad-007'
run 'sbatch -W -o pad-007 -i plain --wrap cat'
run 'cat pad-007'
run 'sbatch -W -o /dev/null --wrap "kill -9 \$\$"'
run 'sbatch -W -a 1-3 -o /dev/null --wrap "exit \$SLURM_ARRAY_TASK_ID"'
export A=1 B=2
for choice in ALL NONE A ALL,B=3; do
	run "sbatch -W -o exported --export=$choice --wrap 'echo \$A,\$B'"
	run 'cat exported'
done
printf '#!/bin/sh\n#SBATCH -o stdin.out\necho $SLURM_JOB_PARTITION\n' >piped
export SBATCH_PARTITION=volta
run 'sbatch -W <piped'
unset SBATCH_PARTITION
run 'cat stdin.out'

echo '== Steps'
cat >steps <<'END'
#!/bin/sh
#SBATCH -n 3 -o steps.out
srun sh -c 'echo $SLURM_PROCID $SLURM_LOCALID $SLURM_NTASKS $SLURM_STEP_ID $SLURM_GTIDS $SLURM_STEP_NODELIST' | sort
srun -n1 sh -c 'echo $SLURM_PROCID $SLURM_NTASKS $SLURM_STEP_ID $SLURM_STEP_NUM_TASKS'
echo in | srun -n2 -l cat | sort
srun -n2 sh -c 'exit 3'; echo $?
srun -n4 true 2>/dev/null; echo $?
srun -n2 -o 'task-%t' sh -c 'echo task $SLURM_PROCID'; cat task-0 task-1
END
run 'sbatch -W steps'
run 'cat steps.out'
loud 'srun -Q printf "<%s>" "a b" "\$HOME" -n; echo'
loud 'srun -Q sh -c "echo out; echo err >&2; exit 3"'
loud 'srun -Q -n2 -l sh -c "echo \$SLURM_JOB_NAME \$SLURM_PROCID" | sort'
loud 'echo in | srun -Q -D sub sh -c "cat; pwd"'
loud 'srun -Q -c2 sh -c "echo \$SLURM_NTASKS \$SLURM_CPUS_PER_TASK \$SLURM_CPUS_ON_NODE \$SLURM_STEP_ID \$SLURM_PROCID"'
run 'srun sh -c "kill -9 \$\$"'
run 'srun -n2 -K sh -c "[ \$SLURM_PROCID = 0 ] || exec sleep 600; exit 1" || echo failed'
