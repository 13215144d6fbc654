package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/reckon/reckon/config"
)

// The functions here check a command line, in place of cobra's, whose messages name no fix.

// noArgs is for a command that takes only flags.
var noArgs = atMost(0)

func atMost(most int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) <= most {
			return nil
		}
		if file := command.Flag("file"); file != nil && !file.Changed && most == 0 {
			return fmt.Errorf("unexpected argument %q; a file goes after -f", args[0])
		}
		return fmt.Errorf("unexpected argument %q; the form is: %s", args[most], command.UseLine())
	}
}

// needs is for a command that takes from one to most arguments. With none, the question is its error.
func needs(most int, question string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) == 0 {
			return errors.New(question)
		}
		return atMost(most)(command, args)
	}
}

// needsSubcommand makes it bad usage to name a group alone, so that no script takes "reckon backup" for a backup.
func needsSubcommand(group *cobra.Command) *cobra.Command {
	group.Run = func(*cobra.Command, []string) {} // Without one, cobra would not check the arguments.
	group.Args = func(_ *cobra.Command, args []string) error {
		var names []string
		for _, command := range group.Commands() {
			names = append(names, command.Name())
		}
		choices := english.WordSeries(names, "or")
		if len(args) == 0 {
			return fmt.Errorf("%s needs a command; give %s", group.CommandPath(), choices)
		}
		return fmt.Errorf("unknown command %q for %q; give %s", args[0], group.CommandPath(), choices)
	}
	return group
}

// addCobrasCommands adds help and completion, and holds them to the same rules as the others.
func addCobrasCommands(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, command := range root.Commands() {
		switch command.Name() {
		case "completion":
			needsSubcommand(command)
		case "help":
			command.Args = func(_ *cobra.Command, args []string) error {
				found, rest, err := root.Find(args)
				if err == nil && len(rest) > 0 && found.HasSubCommands() {
					err = found.ValidateArgs(rest)
				}
				return err
			}
		}
	}
}

// narrowingFlags would widen what a command does if an empty value, as of a shell variable that is not set, counted as none.
var narrowingFlags = []string{"file", "fingerprint", "tags", "skip-tags", "node", "type"}

// checkFlags refuses a required flag that is missing, a narrowing one that is empty, and a negative duration.
func checkFlags(flags *pflag.FlagSet) error {
	var problems []error
	flags.VisitAll(func(flag *pflag.Flag) {
		if _, required := flag.Annotations[cobra.BashCompOneRequiredFlag]; required && !flag.Changed {
			_, what := pflag.UnquoteUsage(flag)
			problems = append(problems, fmt.Errorf("%s is missing; give it %s", spelling(flag), what))
		}
		if value := flag.Value.String(); flag.Changed && (value == "" || value == "[]") && slices.Contains(narrowingFlags, flag.Name) {
			problems = append(problems, fmt.Errorf("%s is empty; give it a value", spelling(flag)))
		}
		if flag.Value.Type() == "duration" && strings.HasPrefix(flag.Value.String(), "-") {
			problems = append(problems, fmt.Errorf("--%s: %s is negative; write it as in 90s or 8h", flag.Name, flag.Value))
		}
	})
	return errors.Join(problems...)
}

func spelling(flag *pflag.Flag) string {
	if flag.Shorthand != "" {
		return "-" + flag.Shorthand
	}
	return "--" + flag.Name
}

// explainFlagError words a bad flag as a bad setting is worded.
func explainFlagError(command *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		if unknown.GetSpecifiedShortnames() != "" {
			return fmt.Errorf("%s has no flag -%s", command.CommandPath(), unknown.GetSpecifiedName())
		}
		return fmt.Errorf("%s has no flag --%s%s", command.CommandPath(), unknown.GetSpecifiedName(), suggestFlag(command, unknown.GetSpecifiedName()))
	}
	if bare, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		what, _ := pflag.UnquoteUsage(bare.GetFlag())
		return fmt.Errorf("%s needs a value; give the %s after it", spelling(bare.GetFlag()), what)
	}
	invalid, ok := errors.AsType[*pflag.InvalidValueError](err)
	if !ok {
		return err
	}
	flag, value := invalid.GetFlag(), invalid.GetValue()
	switch err = invalid.Unwrap(); flag.Value.Type() {
	case "duration":
		err = new(config.Duration).UnmarshalText([]byte(value))
	case "bool":
		err = fmt.Errorf("%q is neither true nor false; give the flag alone", value)
	case "uint16":
		err = fmt.Errorf("%q is not a port; give a number up to 65535", value)
	case "stringToString":
		err = fmt.Errorf("%q is not a label; write it as key=value", value)
	}
	return fmt.Errorf("--%s: %w", flag.Name, err)
}

// suggestFlag borrows cobra's way of finding the command that was meant.
func suggestFlag(command *cobra.Command, typed string) string {
	flags := &cobra.Command{SuggestionsMinimumDistance: min(2, len(typed)/3)}
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		flags.AddCommand(&cobra.Command{Use: flag.Name, Run: func(*cobra.Command, []string) {}})
	})
	if names := flags.SuggestionsFor(typed); len(names) > 0 {
		return "; did you mean --" + strings.Join(names, " or --") + "?"
	}
	return ""
}

func parseRevision(text string) (int, error) {
	number, err := strconv.Atoi(text)
	if err != nil || number < 1 {
		return 0, usageErrorf("%q is not the number of a revision; reckon history lists them, and reckon plan -f FILE shows what a file would do", text)
	}
	return number, nil
}

// shortenHelp keeps the settings, which would bury a command's own flags, to the help of reckon itself.
func shortenHelp(root *cobra.Command) {
	root.SetUsageTemplate(strings.NewReplacer(
		"Global Flags:\n{{.InheritedFlags.FlagUsages | trimTrailingWhitespaces}}",
		`Settings such as --state-dir and --cluster go with any command; "reckon --help" lists them.`,
		".LocalFlags.FlagUsages ", ".LocalFlags.FlagUsagesWrapped 100 ",
	).Replace(root.UsageTemplate()))
}
