package schedule

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	dayOfMonth = 2
	dayOfWeek  = 4
)

type cronField struct {
	name      string
	low, high int
	cycle     int // the count of distinct values: Sunday is both 0 and 7
	names     []string
}

var cronFields = [...]cronField{
	{name: "minute", high: 59, cycle: 60},
	{name: "hour", high: 23, cycle: 24},
	{name: "day of month", low: 1, high: 31, cycle: 31},
	{name: "month", low: 1, high: 12, cycle: 12, names: strings.Fields("jan feb mar apr may jun jul aug sep oct nov dec")},
	{name: "day of week", high: 7, cycle: 7, names: strings.Fields("sun mon tue wed thu fri sat")},
}

// rewriteField returns the field as a plain list, and records its L and weekday#n items in c.
func (c *cronLine) rewriteField(index int, text string) (string, error) {
	field := cronFields[index]
	var plain []string
	for item := range strings.SplitSeq(text, ",") {
		switch {
		case item == "":
			return "", errors.New("the list has an empty item: remove the stray comma")
		case item == "*", item == "*/1", item == "?" && (index == dayOfMonth || index == dayOfWeek):
			plain = append(plain, "*")
		case item == "l" && index == dayOfMonth:
			c.lastDay = true
		case strings.Contains(item, "#") && index == dayOfWeek:
			if err := c.addNthWeekday(item); err != nil {
				return "", err
			}
		default:
			values, err := field.expand(item)
			if err != nil {
				return "", err
			}
			plain = append(plain, values...)
			if index == dayOfWeek && strings.Contains(item, "/") {
				c.weekdayStep = weekdayStepWarning(item, values)
			}
		}
	}
	if len(plain) == 0 {
		// The library refuses an empty field. clearPlaceholders takes this value out again.
		return "1", nil
	}
	return strings.Join(plain, ","), nil
}

// addNthWeekday reads an item such as tue#2 or mon#l.
func (c *cronLine) addNthWeekday(item string) error {
	name, nth, _ := strings.Cut(item, "#")
	weekday, err := cronFields[dayOfWeek].value(name)
	switch {
	case err != nil:
		return err
	case nth == "l":
		c.nthWeekdays[weekday%7] |= 1 << lastOfMonth
	case len(nth) == 1 && nth >= "1" && nth <= "5":
		c.nthWeekdays[weekday%7] |= 1 << (nth[0] - '0')
	default:
		return fmt.Errorf("%q: write 1 to 5 or L after the #, as in tue#2 or mon#L", item)
	}
	return nil
}

// weekdayStepWarning is for an item such as tue/2, which people write to mean every other Tuesday.
func weekdayStepWarning(item string, weekdays []string) error {
	field := cronFields[dayOfWeek]
	var names []string
	for _, number := range weekdays {
		weekday, _ := field.value(number) // expand has just written it.
		names = append(names, field.names[weekday])
	}
	return fmt.Errorf("%q steps through the days of each week, so it means %s: write that, or set everyWeeks and weekOf to skip weeks",
		item, strings.Join(names, ","))
}

// expand lists the values of one item: a value or a range, which may wrap, with an optional step.
func (f cronField) expand(item string) ([]string, error) {
	span, stepText, hasStep := strings.Cut(item, "/")
	step := 1
	if hasStep {
		n, err := strconv.ParseUint(stepText, 10, 8)
		step = int(n)
		if err != nil || step < 1 || step > f.cycle {
			return nil, fmt.Errorf("%q: the step must be from 1 to %d", item, f.cycle)
		}
	}
	from, to, err := f.bounds(span, hasStep)
	if err != nil {
		return nil, err
	}
	if to < from {
		to += f.cycle
	}
	var values []string
	for value := from; value <= to; value += step {
		wrapped := f.low + (value-f.low)%f.cycle
		values = append(values, strconv.Itoa(wrapped))
	}
	return values, nil
}

// bounds reads "*", "a-b" or "a". With a step, "a" runs to the end of the field.
func (f cronField) bounds(span string, hasStep bool) (from, to int, err error) {
	last := f.low + f.cycle - 1
	if span == "*" {
		return f.low, last, nil
	}
	fromText, toText, isRange := strings.Cut(span, "-")
	from, err = f.value(fromText)
	switch {
	case err != nil:
		return 0, 0, err
	case isRange:
		to, err = f.value(toText)
		return from, to, err
	case hasStep:
		return from, last, nil
	}
	return from, from, nil
}

func (f cronField) value(text string) (int, error) {
	if i := slices.Index(f.names, text); i >= 0 {
		return f.low + i, nil
	}
	n, err := strconv.ParseUint(text, 10, 8)
	if err == nil && int(n) >= f.low && int(n) <= f.high {
		return int(n), nil
	}
	if f.names != nil {
		return 0, fmt.Errorf("%q is not from %d to %d, or %s to %s", text, f.low, f.high, f.names[0], f.names[len(f.names)-1])
	}
	return 0, fmt.Errorf("%q is not from %d to %d", text, f.low, f.high)
}
