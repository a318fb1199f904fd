tpusim_library(runtime FOLDER . USES mpmd sim traces)
