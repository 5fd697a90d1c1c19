onnxfit_module(testing USES rewrite verify LINKS GTest::gtest)
