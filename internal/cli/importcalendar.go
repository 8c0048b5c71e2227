package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/state/icalendar"
	"github.com/ebbtide-dev/ebbtide/schedule"
)

const defaultImportYears = 2

type importOptions struct {
	files            []string
	name, zone, from string
	length           durationFlag
}

func newImportCalendarCommand(e *env) *cobra.Command {
	o := &importOptions{}
	cmd := &cobra.Command{
		Use:   "import-calendar -f FILE.ics --name NAME",
		Short: "Print a window that denies the events of an iCalendar file",
		Long: `Print a MaintenanceWindow with a deny entry for each occurrence of each event in a calendar, as Google Calendar
and Outlook export it. It needs no cluster. If an event cannot be converted, it names that event and prints no window.

--from takes an RFC 3339 time, or a date or local time in the window's time zone.`,
		Example: `  # The company's freezes over the next two years
  ebbtide import-calendar -f freezes.ics --name freezes --time-zone Europe/Berlin > freezes.yaml`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&o.files, "filename", "f", nil, "The iCalendar file, or - (required)")
	flags.StringVar(&o.name, "name", "", "The window's name (required)")
	flags.StringVar(&o.zone, "time-zone", "", "The IANA zone of all-day events, and of the window (default: the calendar's own, else UTC)")
	flags.StringVar(&o.from, "from", "", "Start of the range (default: now)")
	flags.Var(&o.length, "for", "Length of the range, such as 180d (default: two years)")
	_ = cmd.MarkFlagFilename("filename", "ics")
	cmd.RunE = func(*cobra.Command, []string) error {
		switch {
		case len(o.files) != 1:
			return errors.New("name one file with -f: each calendar becomes a window of its own")
		case o.name == v1alpha1.WindowAlways || len(validation.IsDNS1123Subdomain(o.name)) > 0:
			return errors.New("--name must be lower-case letters, digits and '-', such as holidays, and not always")
		case flags.Changed("for") && o.length == 0:
			return errors.New("--for must be longer than zero")
		}
		return e.importCalendar(o)
	}
	return cmd
}

func (e *env) importCalendar(o *importOptions) error {
	file := o.files[0]
	calendar, err := e.parseCalendar(file)
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	options, err := o.resolve(calendar, e.now())
	if err != nil {
		return err
	}
	freezes, err := calendar.Freezes(options)
	if err != nil {
		for line := range strings.Lines(err.Error()) {
			printLine(e.errOut, "error: "+file+": "+strings.TrimSpace(line))
		}
		return errReported
	}
	var window bytes.Buffer
	if err := icalendar.WriteWindow(&window, o.name, freezes, options); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}

	if len(calendar.Ignored) > 0 {
		printLine(e.errOut, "warning: only events are imported, and not "+strings.Join(calendar.Ignored, ", "))
	}
	// Google gives its calendars of public holidays the zone UTC, whatever their country.
	if o.zone == "" && options.Zone == time.UTC && slices.ContainsFunc(freezes, func(f icalendar.Freeze) bool { return f.HasNoZone }) {
		printLine(e.errOut, "warning: all-day events, and times with no zone, are read in UTC: set --time-zone to where they apply")
	}
	_, err = window.WriteTo(e.out)
	return err
}

func (e *env) parseCalendar(path string) (*icalendar.Calendar, error) {
	in := e.in
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, errors.Unwrap(err)
		}
		defer file.Close()
		in = file
	}
	return icalendar.Parse(in)
}

// resolve fills in the defaults of the zone and the range.
func (o *importOptions) resolve(calendar *icalendar.Calendar, now time.Time) (options icalendar.Options, err error) {
	options.Zone = cmp.Or(calendar.Zone(), time.UTC)
	if o.zone != "" {
		options.Zone, err = schedule.LoadZone(o.zone)
		if err != nil {
			return options, fmt.Errorf("--time-zone: %w", err)
		}
	}
	options.From = now.UTC()
	if o.from != "" {
		options.From, err = parseTimeOrDate(o.from, options.Zone, 0)
		if err != nil {
			return options, fmt.Errorf("--from: %w", err)
		}
	}
	options.To = options.From.AddDate(defaultImportYears, 0, 0)
	if o.length > 0 {
		options.To = options.From.Add(time.Duration(o.length))
	}
	return options, nil
}
