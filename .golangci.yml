version: "2"
run:
  build-tags: [lab]
  timeout: 10m
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        spec-is-a-leaf:
          files: ["**/probe/spec/*.go", "!$test"]
          deny:
            - pkg: github.com/fabric-exporter/fabric_exporter
              desc: probe/spec imports nothing else of this module
        probes-and-parsers-know-no-metrics:
          files: ["**/probe/**", "**/rdsinfo/**", "**/internal/sysfs/**"]
          deny:
            - pkg: github.com/prometheus/client_golang
              desc: values become metrics in collector/
        product-imports-no-test-bed:
          files: ["!$test", "!**/test/**"]
          deny:
            - pkg: github.com/fabric-exporter/fabric_exporter/test
              desc: the lab and the stand-in device are never part of the product
  exclusions:
    presets: [std-error-handling, common-false-positives]
formatters:
  enable: [gofmt, goimports]
