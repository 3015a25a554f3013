package rdsinfo_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/fabric-exporter/fabric_exporter/rdsinfo"
)

// This lists the host's RDS connections that are not up.
func ExampleHost_Connections() {
	connections, err := rdsinfo.Host{}.Connections()
	if errors.Is(err, rdsinfo.ErrNotLoaded) {
		fmt.Println("This host does not use RDS.")
		return
	} else if err != nil {
		log.Fatal(err)
	}
	for _, c := range connections {
		if !c.Connected {
			fmt.Printf("%s to %s over %s is not up\n", c.Local, c.Remote, c.Transport)
		}
	}
}
