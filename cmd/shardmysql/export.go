package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/shardmysql/shardmysql/cmd/shardmysql/internal/export"
)

// exportFlags are the flags of export.
type exportFlags struct {
	file     export.File
	format   string
	csv      export.Format
	batch    int
	progress *bool
}

func (t *tool) exportCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "export (TABLE | SQL)",
		Short: "Write a table or a query as CSV or JSON lines",
		Long: `Write a table or a query as CSV or JSON lines, in constant memory.

If an export to a file stops, for whatever reason, the same command goes on from
where it was, with no row lost or doubled. The file appears when it is complete.`,
		Example: `  shardmysql export orders --output orders.csv
  shardmysql export 'SELECT id, amount FROM orders WHERE user_id = ?' --args '[7]' --format jsonl`,
	}
	f := &exportFlags{progress: t.progressFlag(command)}
	flags := command.Flags()
	flags.StringVarP(&f.file.Path, "output", "o", "", "the file to write (default standard output, which cannot be resumed)")
	flags.StringVar(&f.format, "format", "", "csv or jsonl (default by the file's extension; with no file csv, or jsonl with --json)")
	flags.StringVar(&f.csv.Null, "null", `\N`, "what stands for NULL in CSV")
	flags.BoolVar(&f.csv.Raw, "raw", false, "CSV for programs: no byte order mark, and no apostrophe before text that a spreadsheet would evaluate")
	flags.IntVar(&f.batch, "batch", 4000, "the rows between checkpoints")
	flags.BoolVar(&f.file.Overwrite, "overwrite", false, "replace the file if it exists")
	flags.BoolVar(&f.file.Restart, "restart", false, "discard an unfinished export of the file")
	return t.takeStatement(command, func(command *cobra.Command, s statement) error { return t.export(command.Context(), s, f) })
}

func (f *exportFlags) job(s statement, wantsJSON bool) (*export.Job, error) {
	job := &export.Job{Format: f.csv, Batch: f.batch, Progress: func(int64) {}}
	extension := strings.ToLower(filepath.Ext(f.file.Path))
	byDefault := extension == ".jsonl" || extension == ".ndjson" || extension == ".json" || wantsJSON && f.file.Path == ""
	switch {
	case f.batch < 1:
		return nil, errors.New("--batch must be at least 1")
	case f.format == "jsonl", f.format == "" && byDefault:
		job.Format = export.Format{JSONLines: true}
	case f.format != "csv" && f.format != "":
		return nil, fmt.Errorf("unknown --format %q: use csv or jsonl", f.format)
	case f.format == "" && extension != "" && extension != ".csv" && extension != ".txt":
		return nil, fmt.Errorf("cannot write a %s file: name it .csv or .jsonl, or choose one of those with --format", extension)
	}
	var err error
	job.Query, err = export.NewQuery(s.SQL, s.args)
	return job, err
}

func (t *tool) export(ctx context.Context, s statement, f *exportFlags) error {
	if f.file.Path == "-" {
		f.file.Path = ""
	}
	job, err := f.job(s, t.json)
	if err != nil {
		return usageError{err}
	}
	if job.DB, f.file.Origin, err = t.openForText(); err != nil {
		return err
	}
	defer job.DB.Close()

	report := struct {
		File string `json:"file"`
		export.Summary
		Warning string `json:"warning,omitempty"`
	}{File: f.file.Path}
	job.Warn = func(message string) {
		if report.Warning = message; !t.json {
			_, _ = fmt.Fprintln(t.stderr, "shardmysql: "+message)
		}
	}
	clearBar := func() {}
	if *f.progress {
		job.Progress, clearBar = t.exportBar(ctx, job)
	}
	if f.file.Path == "" {
		defer clearBar()
		_, err = job.ToStream(ctx, t.stdout)
		return err
	}
	report.Summary, err = job.ToFile(ctx, f.file)
	clearBar()
	switch {
	case err != nil && ctx.Err() != nil && f.file.Resumable():
		return errResumable
	case err != nil:
		return err
	}
	text := "wrote " + count(report.Rows, "row") + " to " + report.File
	if report.Resumed > 0 {
		text += english.Sprintf(", resuming after %d", report.Resumed)
	}
	return t.print(t.stdout, report, func() string { return text + "\n" })
}

// exportBar returns a Job.Progress that draws a bar for the rows of this run, so
// that its rate and its estimate leave out those of earlier ones.
func (t *tool) exportBar(ctx context.Context, job *export.Job) (progress func(int64), erase func()) {
	var bar *progressbar.ProgressBar
	var resumed int64
	progress = func(rows int64) {
		if bar == nil {
			remaining := job.Query.Count(ctx, job.DB) - rows
			if remaining <= 0 {
				remaining = -1
			}
			bar, resumed = newBar(t.stderr, remaining, "rows"), rows
		}
		_ = bar.Set64(rows - resumed) // fails past the count, if rows were added since
	}
	return progress, func() {
		if bar != nil {
			_ = bar.Clear()
		}
	}
}
