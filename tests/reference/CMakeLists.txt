gpujob_pytest(reference.jungfrau FILES test_jungfrau.py LABELS reference)
gpujob_pytest(reference.jungfrau_cuda FILES test_jungfrau_cuda.py LABELS reference cuda)
gpujob_pytest(reference.cms FILES test_cms.py LABELS reference cuda)
gpujob_pytest(reference.brick FILES test_brick.py LABELS reference)
