package launch

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"basalt/pkg/job"
	"basalt/pkg/text"
)

// Report is what the job report and mail say that res does not know by itself.
type Report struct {
	Job          job.Key  `cbor:"1,keyasint,omitempty"`
	Name         string   `cbor:"2,keyasint,omitempty"`
	Cluster      string   `cbor:"3,keyasint,omitempty"`
	User         string   `cbor:"4,keyasint,omitempty"`
	Queue        string   `cbor:"5,keyasint,omitempty"`
	FromHost     string   `cbor:"6,keyasint,omitempty"`
	Host         string   `cbor:"7,keyasint,omitempty"`
	Hosts        string   `cbor:"8,keyasint,omitempty"`
	SubmittedAt  job.Time `cbor:"9,keyasint,omitempty"`
	Input        string   `cbor:"10,keyasint,omitempty"`
	RequestedMiB int64    `cbor:"11,keyasint,omitempty"`
	InFile       bool     `cbor:"12,keyasint,omitempty"` // it follows the job's output
	Mail         job.Mail `cbor:"13,keyasint,omitempty"`
	MailOutput   bool     `cbor:"14,keyasint,omitempty"` // the mail has the job's output too
	MailProgram  string   `cbor:"15,keyasint,omitempty"`
	Alias        string   `cbor:"16,keyasint,omitempty"` // the ID of a job from sbatch or qsub, whose only report is a line on why it was killed
}

const rule = "------------------------------------------------------------\n"

func stamp(t job.Time) string { return t.Local().Format(time.ANSIC) }

func (s *supervisor) heading(verdict string) string {
	r := s.plan.Report
	name := text.Printable(r.Name)
	return fmt.Sprintf("Sender: LSF System <%s@%s>\nSubject: Job %v: <%s> in cluster <%s> %s\n\n", r.User, r.Host, r.Job, name, r.Cluster, verdict) +
		fmt.Sprintf("Job <%s> was submitted from host <%s> by user <%s> in cluster <%s> at %s\n", name, r.FromHost, r.User, r.Cluster, stamp(r.SubmittedAt)) +
		fmt.Sprintf("Job was executed on host(s) <%s>, in queue <%s>, as user <%s> in cluster <%s> at %s\n", r.Hosts, r.Queue, r.User, r.Cluster, stamp(job.At(s.began))) +
		fmt.Sprintf("<%s> was used as the home directory.\n<%s> was used as the working directory.\nStarted at %s\n",
			s.plan.Account.Home, text.Printable(s.files.dir), stamp(job.At(s.began)))
}

func (s *supervisor) summary(end *job.End) string {
	r, use := s.plan.Report, end.Usage
	var b strings.Builder
	verdict, outcome := "Done", "Successfully completed."
	if !end.Succeeded() {
		verdict, outcome = "Exited", fmt.Sprintf("Exited with exit code %d.", end.Code)
	}
	if end.Code == job.NoCode {
		outcome = "Exited"
	}
	if end.Reason != "" {
		outcome = text.Printable(string(end.Reason)) + ".\n" + outcome
	}
	fmt.Fprintf(&b, "%sTerminated at %s\nResults reported at %s\n\nYour job looked like:\n\n", s.heading(verdict), stamp(end.At), stamp(job.At(time.Now())))
	fmt.Fprintf(&b, "%s# LSBATCH: User input\n%s\n%s\n%s\n\nResource usage summary:\n\n", rule, r.Input, rule, outcome)
	row := func(label string, known bool, format string, value any) {
		if !known {
			format, value = "%v", "-"
		}
		fmt.Fprintf(&b, "    %-45s"+format+"\n", label+" :", value)
	}
	megabytes := func(kib int64) int64 { return (kib + 1023) >> 10 }
	row("CPU time", true, "%.2f sec.", float64(use.CPUMillis)/1000)
	row("Max Memory", use.PeakKiB > 0, "%d MB", megabytes(use.PeakKiB))
	row("Average Memory", use.MeanKiB > 0, "%.2f MB", float64(use.MeanKiB)/1024)
	row("Total Requested Memory", r.RequestedMiB > 0, "%.2f MB", float64(r.RequestedMiB))
	row("Delta Memory", r.RequestedMiB > 0, "%.2f MB", float64(r.RequestedMiB-megabytes(use.PeakKiB)))
	row("Max Swap", use.SwapKiB > 0, "%d MB", megabytes(use.SwapKiB))
	row("Max Processes", use.Processes > 0, "%d", use.Processes)
	row("Max Threads", use.Threads > 0, "%d", use.Threads)
	row("Run time", true, "%.0f sec.", end.At.Sub(job.At(s.began)).Seconds())
	row("Turnaround time", true, "%.0f sec.", end.At.Sub(r.SubmittedAt).Seconds())
	if lines := use.GPULines(); len(lines) > 0 {
		fmt.Fprintf(&b, "\nGPU usage:\n\n    %s\n", strings.Join(lines, "\n    "))
	}
	return b.String()
}

func (s *supervisor) postscript() string {
	if s.files.stderrPath == "" || s.files.stderrPath == s.files.stdoutPath {
		return ""
	}
	return fmt.Sprintf("\nPS:\n\nRead file <%s> for stderr output of this job.\n\n", text.Printable(s.plan.Stderr.Path))
}

// maxMailed bounds the output in a mail. The file has it all.
const maxMailed = 1 << 20

// report writes the job report, and mails it. One that cannot be mailed goes into the file.
func (s *supervisor) report(end *job.End) {
	r := s.plan.Report
	if r == nil || end.Reason == job.TermPreExec {
		return
	}
	mailed, wanted := false, r.Mail.AtEnd || r.Mail.IfFailed && !end.Succeeded()
	if wanted {
		s.rearm(mailLimit) // a job's killing must not reach its mail
		message := s.summary(end) + fmt.Sprintf("\nRead file <%s> for stdout output of this job.\n", text.Printable(s.files.stdoutPath))
		if r.MailOutput {
			message += s.mailedOutput()
		}
		mailed = s.mail(message + s.postscript())
	}
	if r.InFile && !mailed {
		s.addTo(s.files.streams[1], "\n"+rule+s.summary(end)+"\nThe output (if any) is above this job summary.\n\n"+s.postscript())
	} else if r.Alias != "" && end.Reason != "" {
		s.addTo(s.files.streams[2], r.cancellation(end))
	}
}

// mailedOutput returns the part of a mail that quotes the job's output.
func (s *supervisor) mailedOutput() string {
	var output []byte
	err := s.asOwner(func() error {
		file, err := openPlain(s.files.stdoutPath)
		if err != nil {
			return err
		}
		defer file.Close()
		output, err = io.ReadAll(io.LimitReader(file, maxMailed))
		return err
	})
	if err != nil {
		return ""
	}
	return "\nThe output (if any) follows:\n\n" + string(output)
}

// addTo writes as the user, so that a quota holds. The job's own writes have failed too if this does.
func (s *supervisor) addTo(output *os.File, content string) {
	_ = s.asOwner(func() (err error) {
		if isPlain(output) {
			_, err = output.WriteString(content)
		}
		return err
	})
}

// cancellation has Slurm's words, for which scripts search.
func (r *Report) cancellation(end *job.End) string {
	cause := ""
	if end.Reason == job.TermRunLimit {
		cause = " DUE TO TIME LIMIT"
	}
	return fmt.Sprintf("*** JOB %s ON %s CANCELLED AT %s%s *** %s\n", r.Alias, r.Host, end.At.Local().Format("2006-01-02T15:04:05"), cause, text.Printable(string(end.Reason)))
}

// mailFailure tells of a job whose files could not be opened, which has no other way to tell.
func (s *supervisor) mailFailure(end *job.End) {
	s.files = &opened{dir: "/"}
	if r := s.plan.Report; r != nil && (r.Mail.AtEnd || r.Mail.IfFailed) && s.files.connect("") == nil {
		s.mail(s.summary(end))
		s.sweep()
		s.files.close()
	}
}

func (s *supervisor) mailStart() {
	if r := s.plan.Report; r != nil && r.Mail.AtStart {
		s.mail(s.heading("Began execution"))
	}
}

const mailLimit = 30 * time.Second

// mail runs the site's mail program as the job's owner, with sendmail's arguments, and reports whether it succeeded.
func (s *supervisor) mail(message string) (sent bool) {
	r := s.plan.Report
	if s.awaitFiles(r.MailProgram) != nil {
		return false
	}
	fd, err := unix.MemfdCreate("mail", unix.MFD_CLOEXEC)
	if err != nil {
		return false
	}
	file := os.NewFile(uintptr(fd), "mail")
	defer file.Close()
	to := strings.FieldsFunc(text.Printable(cmp.Or(r.Mail.To, r.User)), func(c rune) bool { return c == ',' || c == ' ' })
	if _, err := file.WriteAt([]byte("To: "+strings.Join(to, ", ")+"\n"+message), 0); err != nil {
		return false
	}
	argv := []string{r.MailProgram, "-F", "LSF System", "-f", r.User + "@" + r.Host, "-oi", "--"}
	ended := false
	pid, err := s.spawn(process{argv: append(argv, to...), streams: []*os.File{file, s.files.streams[2], s.files.streams[2]}},
		func(status syscall.WaitStatus) { ended, sent = true, status == 0 })
	if err != nil {
		fmt.Fprintf(os.Stderr, "res: job %v: %s\n", r.Job, text.Printable(err.Error()))
	} else if !s.within(mailLimit, func() bool { return ended }) {
		_ = syscall.Kill(-pid, syscall.SIGKILL) // it has not been reaped
		s.until(func() bool { return ended })
	}
	return sent
}
