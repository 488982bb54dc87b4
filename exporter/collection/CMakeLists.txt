pkg_check_modules(GNUTLS REQUIRED IMPORTED_TARGET GLOBAL gnutls)
klock_layer(collection klock_config klock_tracing klock_naming klock_workloads PkgConfig::GNUTLS m)
