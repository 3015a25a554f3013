package cli

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/alecthomas/kingpin/v2"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

var (
	unknownFlag = regexp.MustCompile(`^unknown long flag '(--.*)'$`)
	negative    = regexp.MustCompile(`^-[0-9]`)
)

// Parse parses args and returns the chosen command. Beyond what kingpin does, a switch may have a
// value (--verify=false, --verify true), and a misspelt flag or command gets a suggestion.
// The probe command also takes other tools' flags, and the notes tell of those that have no effect.
func Parse(app *kingpin.Application, args []string) (command string, notes []string, err error) {
	args, notes, err = translate(app, args)
	if err == nil {
		command, err = parse(app, args)
	}
	return command, notes, err
}

// commandAt returns the place of the command's name, or -1. Only the flags of all commands may come before it.
func commandAt(app *kingpin.Application, args []string) int {
	for i := 0; i < len(args); i++ {
		name, _, attached := strings.Cut(strings.TrimPrefix(args[i], "--"), "=")
		flag := app.GetFlag(name)
		switch {
		case app.GetCommand(args[i]) != nil:
			return i
		case flag == nil:
			return -1
		case !attached && !flag.Model().IsBoolFlag():
			i++
		}
	}
	return -1
}

func parse(app *kingpin.Application, args []string) (string, error) {
	model := app.Model()
	flags, commands := model.Flags, []string{}
	at := commandAt(app, args)
	for _, cmd := range model.Commands {
		commands = append(commands, cmd.Name)
		if at < 0 || args[at] == cmd.Name { // one name may be a switch of one command, and take a value in another
			flags = append(flags, cmd.Flags...)
		}
	}
	var visible []string
	switches := map[string]bool{}
	for _, flag := range flags {
		switches["--"+flag.Name] = flag.IsBoolFlag()
		if !flag.Hidden {
			visible = append(visible, "--"+flag.Name)
		}
	}
	args, err := foldSwitchValues(args, switches)
	if err != nil {
		return "", err
	}
	command, err := app.Parse(args)
	if err == nil {
		return command, nil
	}
	if m := unknownFlag.FindStringSubmatch(err.Error()); m != nil && !slices.Contains(visible, m[1]) {
		return "", fmt.Errorf("unknown flag %s%s", m[1], spec.Suggest(m[1], visible))
	}
	if len(args) > 0 && err.Error() == "unexpected "+args[0] {
		return "", fmt.Errorf("unknown command %q%s: choose from %s", args[0], spec.Suggest(args[0], commands), strings.Join(commands, ", "))
	}
	return "", err
}

// foldSwitchValues writes --flag=false as --no-flag. kingpin would take the value for a target.
func foldSwitchValues(args []string, switches map[string]bool) ([]string, error) {
	var folded []string
	for i := 0; i < len(args); i++ {
		if args[i] == "--" {
			return append(folded, args[i:]...), nil
		}
		name, text, attached := strings.Cut(args[i], "=")
		if attached && !switches[name] && switches[strings.Replace(name, "--no-", "--", 1)] {
			return nil, fmt.Errorf("%s takes no value", name)
		}
		// kingpin would take the value of --from -10m for a flag.
		if isSwitch, known := switches[name]; known && !isSwitch && !attached && i+1 < len(args) && negative.MatchString(args[i+1]) {
			folded = append(folded, name+"="+args[i+1])
			i++
			continue
		}
		if switches[name] && !attached && i+1 < len(args) {
			text = args[i+1]
		}
		on, err := spec.ParseBool(text)
		if !switches[name] || (err != nil && !attached) {
			folded = append(folded, args[i])
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if !attached {
			i++
		}
		if !on {
			name = "--no-" + name[2:]
		}
		folded = append(folded, name)
	}
	return folded, nil
}
