name: "@name@"
build:
  cmake: .
  kconfig: Kconfig
