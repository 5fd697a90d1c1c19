find_package(libzip CONFIG REQUIRED)
onnxfit_module(verify USES analysis reference LINKS libzip::zip)
