package host

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// ProviderFolder has a file for each provider that libibverbs loads.
const ProviderFolder = "/etc/libibverbs.d"

// providers gives, by the kernel driver of a device's hardware, the name of its provider and the first rdma-core that has it, where that is recent.
var providers = map[string]struct{ name, since string }{
	"mlx5_core": {name: "mlx5"}, "mlx4_core": {name: "mlx4"}, "bnxt_en": {name: "bnxt_re"}, "hns3": {name: "hns"},
	"ice": {name: "irdma"}, "i40e": {name: "irdma"}, "idpf": {"irdma", "64"}, "ionic": {"ionic", "61"},
	"erdma": {name: "erdma"}, "efa": {name: "efa"}, "hfi1": {name: "hfi1verbs"}, "rdma_rxe": {name: "rxe"},
}

// ExplainUnlisted says why libibverbs does not list a device that has a verbs file, and what to do. folder is [ProviderFolder].
func (h *Inventory) ExplainUnlisted(d Device, folder string) (problem, fix string) {
	provider := providers[d.Driver]
	which := strings.TrimSuffix(d.Name+" ("+d.Driver+")", " ()")
	if _, err := os.Stat(filepath.Join(folder, provider.name+".driver")); err == nil {
		problem = fmt.Sprintf("The provider %s is installed, but libibverbs does not take %s with it.", provider.name, which)
		if abi := h.fs.VerbsFiles()[d.Name].ABI; abi != "" {
			problem += fmt.Sprintf(" It may not know ABI %s of the kernel's driver, or this adapter.", abi)
		}
		fix = "Install the provider that came with the kernel's driver: a vendor's own driver needs the vendor's own library."
	} else {
		problem = fmt.Sprintf("libibverbs has no provider for %s.", which)
		fix = "`apt install ibverbs-providers`, `dnf install libibverbs`, or the vendor's, with its file in " + ProviderFolder + "."
	}
	if provider.since != "" {
		fix += fmt.Sprintf(" This adapter needs rdma-core %s or later.", provider.since)
	}
	return problem, fix
}
